# Times mirt's logistic graded model with several factors, without standard errors, by several methods. The column
# `group` says which model: "2", "3" or "5" correlated factors, or "bifactor", with three specific ones. Each factor
# has an equal run of the items.
#
#     Rscript mirt_factors.R data.csv out.json
#
# Writes, for each method, seconds, loglik, the items' slopes and intercepts, and the factors' covariances.

script <- gsub("~+~", " ", sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)), fixed = TRUE)
source(file.path(dirname(script), "common.R"))
suppressPackageStartupMessages(library(mirt))
set.seed(1)
answers <- as.matrix(data[items]) - 1
groups <- as.character(groups)
count <- if (groups == "bifactor") 3 else as.integer(groups)
size <- length(items) / count
names <- paste0("F", 1:count)
model <- paste(c(
  sprintf("%s = %d-%d", names, size * (1:count - 1) + 1, size * 1:count), paste("COV =", paste(names, collapse = "*"))
), collapse = "\n")

by_nodes <- function(nodes) setNames(lapply(nodes, function(each) list(quadpts = each)), paste("EM,", nodes, "nodes"))
sampled <- list(`MH-RM` = list(method = "MHRM"), QMCEM = list(method = "QMCEM"))
methods <- switch(groups,
  `2` = by_nodes(c(15, 21, 31)), `3` = c(by_nodes(c(15, 21)), sampled), `5` = sampled, bifactor = by_nodes(c(15, 21, 31))
)
run <- function(options) {
  common <- c(list(itemtype = "graded", verbose = FALSE), options)
  seconds <- seconds_for(fit <- if (groups == "bifactor") {
    do.call(bfactor, c(list(answers, rep(1:3, each = size)), common))
  } else {
    do.call(mirt, c(list(answers, model), common))
  })
  found <- coef(fit, simplify = TRUE)
  slopes <- grepl("^a", colnames(found$items))
  list(
    seconds = seconds, loglik = extract.mirt(fit, "logLik"), slopes = found$items[, slopes],
    intercepts = found$items[, !slopes], covariances = found$cov
  )
}
write_result(list(methods = lapply(methods, run)), "mirt")
