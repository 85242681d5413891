# Times mirt's multi-group graded model (logit link): configural, and equal items with free means and variances.
#
#     Rscript mirt_fits.R data.csv out.json
#
# Writes seconds (the two fits only); loglik, n_parameters and converged by fit (configural, equal_items);
# and the equal-items fit's means and variances by group.

script <- gsub("~+~", " ", sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)), fixed = TRUE)
source(file.path(dirname(script), "common.R"))
suppressPackageStartupMessages(library(mirt))

answers <- data[items]
fit <- function(invariance) {
  multipleGroup(answers, 1, group = data$group, itemtype = "graded", invariance = invariance, verbose = FALSE)
}
seconds <- announced(fits <- list(configural = fit(""), equal_items = fit(c(items, "free_means", "free_var"))))

estimates <- coef(fits$equal_items, simplify = TRUE)
write_result(list(
  seconds = seconds,
  loglik = lapply(fits, extract.mirt, "logLik"),
  n_parameters = lapply(fits, extract.mirt, "nest"),
  converged = lapply(fits, extract.mirt, "converged"),
  means = lapply(estimates, function(group) group$means[[1]]),
  variances = lapply(estimates, function(group) group$cov[[1]])
), "mirt")
