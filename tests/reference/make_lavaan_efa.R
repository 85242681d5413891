# Stores lavaan's exploratory fits by WLSMV, and GPArotation's rotations of five factors. From the repository's root,
# after make_mirt_factors.R:
#
#     Rscript tests/reference/make_lavaan_efa.R
#
# lavaan_efa.json:
#   one_group.<rotation>   three factors on mirt_factors_bifactor.csv.gz: loadings, correlations, and `_se` of each.
#                          The errors carry lavaan's covariance of the unrotated loadings through central differences
#                          of GPArotation. lavaan's own two methods differ by up to a third for oblique rotations.
#   scalar                 two oblimin factors on mirt_factors_two.csv.gz, with equal thresholds, loadings and
#                          intercepts, in the delta parameterization: chi2, df, and `parameters` (g1 is the reference)
#   five_factors           `unrotated` loadings of psych's bfi, and for each rotation the best of 15 starts

folder <- "tests/reference"

suppressPackageStartupMessages({
  library(lavaan)
  library(GPArotation)
})
set.seed(9)

read <- function(name) read.csv(file.path(folder, paste0("mirt_factors_", name, ".csv.gz")))
block <- function(factors, items) {
  paste(paste0('efa("b") * f', seq_len(factors), collapse = " + "), "=~", paste(items, collapse = " + "))
}
explore <- function(data, factors, ...) {
  items <- setdiff(names(data), "group")
  sem(block(factors, items), data, ordered = items, missing = "pairwise", ...)
}
precise <- list(rstarts = 8, gpa_tol = 1e-6)

ROTATIONS <- list(
  oblimin = oblimin, varimax = Varimax, geomin = geominQ,
  varimax_kaiser = function(...) Varimax(..., normalize = TRUE)
)
plain <- explore(read("bifactor"), 3, rotation = "none")
axes <- matrix(lavInspect(plain, "est")$lambda, ncol = 3)
number <- lavInspect(plain, "free")$lambda
one_group <- lapply(ROTATIONS, function(how) {
  tried <- lapply(1:10, function(start) how(axes, Tmat = Random.Start(3)))
  start <- tried[[which.min(sapply(tried, function(one) tail(one$Table[, 2], 1)))]]$Th
  rotated <- function(loadings) {
    found <- suppressWarnings(how(loadings, Tmat = start, eps = 1e-8, maxit = 2000))
    c(found$loadings, if (is.null(found$Phi)) diag(3) else found$Phi)
  }
  slopes <- sapply(which(number > 0), function(cell) {
    step <- replace(0 * axes, cell, 1e-3)
    (rotated(axes + step) - rotated(axes - step)) / 2e-3
  })
  se <- sqrt(rowSums(slopes %*% vcov(plain)[number[number > 0], number[number > 0]] * slopes))
  parts <- function(values) list(matrix(head(values, -9), ncol = 3), matrix(tail(values, 9), 3))
  c(
    list(chi2 = fitMeasures(plain, "chisq.scaled")[[1]], df = fitMeasures(plain, "df")[[1]]),
    setNames(c(parts(rotated(axes)), parts(se)), c("loadings", "correlations", "loadings_se", "correlations_se"))
  )
})

fit <- explore(read("two"), 2, group = "group", group.equal = c("thresholds", "loadings", "intercepts"), rotation = "oblimin", rotation.args = precise)
scalar <- list(
  chi2 = fitMeasures(fit, "chisq.scaled")[[1]], df = fitMeasures(fit, "df")[[1]],
  parameters = as.data.frame(parameterEstimates(fit))[c("group", "lhs", "op", "rhs", "est", "se")]
)

unrotated <- round(matrix(factanal(na.omit(psych::bfi[1:25]), 5, rotation = "none")$loadings, ncol = 5), 3)
target <- ifelse(outer(rep(1:5, each = 5), 1:5, "=="), NA, 0)
best <- function(how, ...) {
  tried <- lapply(1:15, function(start) how(unrotated, Tmat = Random.Start(5), eps = 1e-5, maxit = 1000, ...))
  matrix(tried[[which.min(sapply(tried, function(one) tail(one$Table[, 2], 1)))]]$loadings, ncol = 5)
}
five_factors <- list(unrotated = unrotated, rotations = list(
  varimax = best(Varimax), varimax_kaiser = best(Varimax, normalize = TRUE), oblimin = best(oblimin),
  oblimin_kaiser = best(oblimin, normalize = TRUE), geomin = best(geominQ), geomin_orthogonal = best(geominT),
  target = best(targetQ, Target = target), target_orthogonal = best(targetT, Target = target),
  promax = matrix(stats::promax(best(Varimax, normalize = TRUE))$loadings, ncol = 5)
))

versions <- sapply(c("lavaan", "GPArotation"), function(name) list(as.character(packageVersion(name))))
jsonlite::write_json(
  list(versions = versions, one_group = one_group, scalar = scalar, five_factors = five_factors),
  file.path(folder, "lavaan_efa.json"),
  auto_unbox = TRUE, digits = 6, na = "null"
)
