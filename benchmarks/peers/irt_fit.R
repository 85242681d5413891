# Times one single-group fit with standard errors. The column `group` holds the toolkit's name of the item type,
# or "cml" for psychotools' Rasch model.
#
#     Rscript irt_fit.R data.csv out.json
#
# Writes seconds and loglik. The lower asymptotes get the toolkit's default prior.

script <- gsub("~+~", " ", sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)), fixed = TRUE)
source(file.path(dirname(script), "common.R"))
answers <- as.matrix(data[items]) - 1

if (groups == "cml") {
  suppressPackageStartupMessages(library(psychotools))
  seconds <- announced(errors <- vcov(fit <- raschmodel(answers)))
  write_result(list(seconds = seconds, loglik = as.numeric(logLik(fit))), "psychotools")
} else {
  suppressPackageStartupMessages(library(mirt))
  type <- c(`2pl` = "2PL", `3pl` = "3PL", graded_logit = "graded", gpcm = "gpcm", nominal = "nominal")[[groups]]
  model <- sprintf("F = 1-%d", length(items))
  if (type == "3PL") model <- sprintf("%s\nPRIOR = (1-%d, g, norm, -1.4, 1)", model, length(items))
  # R's first fit also loads and compiles code, which the toolkit's times leave out too.
  suppressWarnings(mirt(answers[1:300, 1:5], 1, itemtype = type, SE = TRUE, verbose = FALSE, technical = list(NCYCLES = 5)))
  run <- function() mirt(answers, model, itemtype = type, SE = TRUE, verbose = FALSE)
  seconds <- announced(fit <- run())
  if (seconds < 1) seconds <- median(c(seconds, replicate(4, seconds_for(run()))))
  write_result(list(seconds = seconds, loglik = extract.mirt(fit, "logLik")), "mirt")
}
