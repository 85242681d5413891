# Times lavaan's four WLSMV levels of a one-factor model, and their three difference tests.
#
#     Rscript lavaan_sequence.R data.csv out.json
#
# Writes seconds (fits and tests only); chi2, df and converged by level; diff_chi2 and diff_df by the
# tighter level of each step. A step with 0 df has no statistic (null).

script <- gsub("~+~", " ", sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)), fixed = TRUE)
source(file.path(dirname(script), "common.R"))
suppressPackageStartupMessages({
  library(lavaan)
  library(semTools)
})

data <- data[c("group", items)]
model <- paste("f =~", paste(items, collapse = " + "))
equal_at <- list(
  configural = "",
  threshold = "thresholds",
  scalar = c("thresholds", "loadings", "intercepts"),
  strict = c("thresholds", "loadings", "intercepts", "residuals")
)
syntax <- lapply(equal_at, function(equal) {
  as.character(measEq.syntax(
    model, data = data, group = "group", ordered = items, missing = "pairwise",
    ID.cat = "Wu.Estabrook.2016", ID.fac = "std.lv", parameterization = "theta", group.equal = equal
  ))
})

scaled <- function(fit) lavInspect(fit, "test")$scaled.shifted
difference <- function(tight, loose) {
  if (scaled(tight)$df == scaled(loose)$df) return(list(chi2 = NA, df = 0))
  test <- lavTestLRT(loose, tight)
  list(chi2 = test[2, "Chisq diff"], df = test[2, "Df diff"])
}

seconds <- announced({
  fits <- lapply(syntax, function(text) {
    cfa(
      text, data = data, group = "group", ordered = items, estimator = "WLSMV",
      parameterization = "theta", missing = "pairwise"
    )
  })
  steps <- Map(difference, fits[-1], fits[-length(fits)])
})

write_result(list(
  seconds = seconds,
  chi2 = lapply(fits, function(fit) scaled(fit)$stat),
  df = lapply(fits, function(fit) scaled(fit)$df),
  diff_chi2 = lapply(steps, `[[`, "chi2"),
  diff_df = lapply(steps, `[[`, "df"),
  converged = lapply(fits, lavInspect, "converged")
), c("lavaan", "semTools"))
