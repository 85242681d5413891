# All that R does for one lavaan fit of TIMSS's belonging scale. Prints the fit.
#
#     Rscript lavaan_fit.R timss2019.csv scalar|bare
#
# `scalar` is one level of the sequence, with weights and fit indices. `bare` is the least that lavaan can be asked:
# the configural model, without weights, indices or semTools.

arguments <- commandArgs(trailingOnly = TRUE)
suppressPackageStartupMessages(library(lavaan))
data <- read.csv(arguments[1])
items <- c("BSBG13A", "BSBG13B", "BSBG13C", "BSBG13E")
model <- paste("f =~", paste(items, collapse = " + "))

if (arguments[2] == "bare") {
  print(cfa(model, data, group = "COUNTRY", ordered = items, missing = "pairwise"))
} else {
  syntax <- semTools::measEq.syntax(
    model, data = data, group = "COUNTRY", ordered = items, missing = "pairwise", parameterization = "theta",
    ID.cat = "Wu.Estabrook.2016", ID.fac = "std.lv", group.equal = c("thresholds", "loadings", "intercepts")
  )
  fit <- cfa(
    as.character(syntax), data, group = "COUNTRY", ordered = items, missing = "pairwise", parameterization = "theta",
    sampling.weights = "TOTWGT"
  )
  print(fitMeasures(fit, c("chisq.scaled", "df", "rmsea.scaled", "cfi.scaled", "tli.scaled", "srmr")))
}
