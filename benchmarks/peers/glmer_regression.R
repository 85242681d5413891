# Times the Rasch model's latent regression on x and group by glmer, with standard errors, at 25 adaptive nodes.
#
#     Rscript glmer_regression.R data.csv out.json
#
# Writes seconds, loglik, and the estimate and standard error for x.

script <- gsub("~+~", " ", sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)), fixed = TRUE)
source(file.path(dirname(script), "common.R"))
suppressPackageStartupMessages(library(lme4))

long <- data.frame(
  id = seq_len(nrow(data)), x = data$x, group = data$group,
  item = factor(rep(items, each = nrow(data))), y = unlist(data[items]) - 1
)
# Without calc.derivs, a model with over 20 parameters gets standard errors that take the variance as known.
control <- glmerControl(optimizer = "bobyqa", calc.derivs = TRUE)
seconds <- announced({
  fit <- glmer(y ~ 0 + item + x + group + (1 | id), long, binomial, control = control, nAGQ = 25)
  errors <- sqrt(diag(as.matrix(vcov(fit))))
})
write_result(
  list(seconds = seconds, loglik = as.numeric(logLik(fit)), estimate = fixef(fit)[["x"]], se = errors[["x"]]), "lme4"
)
