# Times mirt's equal-items graded model (logit link) and one maxLM test along column `x` by strucchange.
#
#     Rscript mirt_score_test.R data.csv out.json
#
# Writes fit_seconds, test_seconds, statistic, p, n_parameters (all are tested) and converged.
# strucchange tabulates maxLM for up to 40 parameters and uses that table for more, which makes p too
# small. p_valid is false then.

script <- gsub("~+~", " ", sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)), fixed = TRUE)
source(file.path(dirname(script), "common.R"))
suppressPackageStartupMessages({
  library(mirt)
  library(strucchange)
})
if (!is.numeric(data[["x"]]) || anyNA(data$x)) stop("The file needs a complete numeric column `x`.", call. = FALSE)

fit_seconds <- seconds_for(fit <- multipleGroup(
  data[items], 1, group = data$group, itemtype = "graded",
  invariance = c(items, "free_means", "free_var"), verbose = FALSE
))
test_seconds <- announced(
  test <- sctest(fit, order.by = data$x, scores = estfun.AllModelClass, functional = "maxLM")
)

write_result(list(
  fit_seconds = fit_seconds, test_seconds = test_seconds,
  statistic = unname(test$statistic), p = unname(test$p.value), p_valid = extract.mirt(fit, "nest") <= 40,
  n_parameters = extract.mirt(fit, "nest"), converged = extract.mirt(fit, "converged")
), c("mirt", "strucchange"))
