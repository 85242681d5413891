# Simulates small data sets with several factors and stores mirt's and GPArotation's results for them. From the
# repository's root (about ten minutes):
#
#     Rscript tests/reference/make_mirt_factors.R
#
# The files mirt_factors_<name>.csv.gz have items i1, i2, ... coded from 0, and lack 2% of answers.
# mirt_factors_two.csv.gz also has `group` (g1, g2; g1 is the reference).
#
# mirt_factors.json:
#   versions
#   cases.<case>
#     data, item_types (the toolkit's names, by item), model (factor -> items), nodes (a factor, from -6 to 6)
#     correlated       the pairs of factors whose covariance is free; the others are uncorrelated
#     level            null for one group, else configural or scalar (equal items; g2's means and covariances free)
#     loglik, n_parameters, converged, cycles
#     groups.<group>   `all` where there is one
#        slopes        by item, then by factor
#        intercepts    by item, under mirt's names (d, d1, ..., and the scores ak0, ... of gpcm and nominal items)
#        means, covariances
#        se            only in the case `two`: Oakes's standard errors, as slopes, intercepts and covariances
#   cases.exploratory also has
#     unrotated        standardized loadings, a / sqrt(1.702^2 + a'a), items by factors; communalities
#     target           null where a loading is not specified
#     rotations.<name> loadings and correlations, in the order and with the signs that the rotation gave. `kaiser` says
#                      whether the rows were scaled to unit length first. The best of 30 starts.
#
# The models, with t the factors and k = 0, 1, ...:
#   2pl, graded_logit   P(Y >= k) = logistic(a't + d_k)
#   gpcm, nominal       P(Y = k) in proportion to exp(ak_k a't + d_k); ak_k = k for gpcm, the two ends for nominal

folder <- "tests/reference"

suppressPackageStartupMessages({
  library(mirt)
  library(GPArotation)
})
set.seed(8)

ITEMTYPE <- c(`2pl` = "2PL", graded_logit = "graded", gpcm = "gpcm", nominal = "nominal")
items <- function(numbers) paste0("i", numbers)

factors <- function(n, covariances, means = 0) {
  sweep(matrix(rnorm(n * nrow(covariances)), n) %*% chol(covariances), 2, means, "+")
}
correlations <- function(size, lower) {
  r <- diag(size)
  r[lower.tri(r)] <- lower
  r + t(r) - diag(size)
}
answer <- function(type, composite, shift) {
  if (type %in% c("gpcm", "nominal")) {
    scores <- if (type == "gpcm") 0:3 else c(0, 1.3, 1.8, 3)
    odds <- exp(sweep(outer(0.5 * (composite - shift), scores), 2, c(0, 0.6, 0.5, -0.1), "+"))
    return(apply(odds, 1, function(row) sample(0:3, 1, prob = row)))
  }
  findInterval(composite + rlogis(length(composite)), shift + if (type == "2pl") 0 else c(-1.8, 0.1, 1.9))
}
simulate <- function(name, theta, slopes, types, group = NULL) {
  types <- setNames(rep_len(types, nrow(slopes)), items(seq_len(nrow(slopes))))
  shifts <- rep_len(c(-0.5, 0.6, 0, 0.3, -0.8), nrow(slopes))
  answers <- sapply(seq_along(types), function(j) answer(types[j], drop(theta %*% slopes[j, ]), shifts[j]))
  answers[runif(length(answers)) < 0.02] <- NA
  colnames(answers) <- names(types)
  file <- paste0("mirt_factors_", name, ".csv.gz")
  frame <- if (is.null(group)) data.frame(answers) else data.frame(group, answers)
  write.csv(frame, gzfile(file.path(folder, file)), row.names = FALSE, na = "", quote = FALSE)
  list(file = file, answers = answers, types = types, group = group)
}
slopes_of <- function(model, values) {
  slopes <- matrix(0, length(unique(unlist(model))), length(model))
  for (k in seq_along(model)) slopes[model[[k]], k] <- values[[k]]
  slopes
}

MODELS <- list(
  two = list(f1 = 1:5, f2 = 6:10),
  three = list(f1 = 1:3, f2 = 4:6, f3 = 7:9),
  bifactor = list(g = 1:12, s1 = 1:4, s2 = 5:8, s3 = 9:12),
  two_tier = list(g1 = 1:5, g2 = 6:10, s1 = c(1, 2, 6, 7), s2 = c(4, 5, 9, 10)),
  exploratory = list(f1 = 1:10, f2 = 1:10)
)
bifactor <- slopes_of(MODELS$bifactor, list(
  c(1.9, 1.1, 1.6, 0.9, 1.0, 2.0, 1.3, 1.7, 1.5, 0.9, 2.1, 1.2),
  c(0.9, 1.5, 1.1, 1.4), c(1.5, 0.9, 1.4, 1.1), c(1.2, 1.5, 0.9, 1.3)
))
DATA <- list(
  two = simulate(
    "two", rbind(factors(520, correlations(2, 0.5)), factors(480, matrix(c(0.7, 0.3, 0.3, 1.3), 2), c(0.4, -0.2))),
    slopes_of(MODELS$two, list(c(1.5, 2.2, 1.8, 2.0, 1.3), c(1.7, 1.2, 2.1, 1.6, 1.9))), "graded_logit",
    rep(c("g1", "g2"), c(520, 480))
  ),
  three = simulate(
    "three", factors(1000, correlations(3, c(0.5, 0.3, 0.4))),
    slopes_of(MODELS$three, list(c(1.5, 1.9, 1.7), c(1.8, 1.4, 1.6), c(1.6, 1.8, 1.5))), "2pl"
  ),
  bifactor = simulate("bifactor", factors(800, diag(4)), bifactor, "graded_logit"),
  mixed = simulate("mixed", factors(1000, diag(4)), bifactor, c("2pl", "gpcm", "nominal", "graded_logit")),
  exploratory = simulate(
    "exploratory", factors(800, correlations(2, 0.4)),
    cbind(c(1.9, 1.6, 2.1, 1.3, 1.0, 0.1, -0.3, 0.4, 0, 0.7), c(0, 0.3, -0.2, 0.5, 0.9, 1.8, 2.0, 1.3, 1.6, 1.2)),
    "graded_logit"
  ),
  two_tier = simulate(
    "two_tier", factors(1000, correlations(4, c(0.5, 0, 0, 0, 0, 0))),
    slopes_of(MODELS$two_tier, list(
      c(1.5, 1.2, 1.7, 1.3, 1.6), c(1.3, 1.6, 1.7, 1.5, 1.2), c(1.0, 1.3, 1.2, 0.9), c(1.2, 0.9, 1.0, 1.3)
    )), "2pl"
  )
)

syntax <- function(model) {
  pairs <- combn(names(model), 2, paste, collapse = "*")
  lines <- paste(names(model), "=", sapply(model, paste, collapse = ","))
  mirt.model(paste(c(lines, paste("COV =", paste(pairs, collapse = ", "))), collapse = "\n"))
}
run <- function(how, data, model, nodes, ...) {
  how(
    data$answers, model, ...,
    itemtype = unname(ITEMTYPE[data$types]), quadpts = nodes, TOL = 1e-6, verbose = FALSE,
    technical = list(NCYCLES = 5000, theta_lim = c(-6, 6), MAXQUAD = 30000)
  )
}

# One row of mirt's coefficients (1: estimates, 2: standard errors).
layout <- function(coefficients, names, row) {
  rows <- lapply(coefficients, function(table) table[row, ])
  group <- rows$GroupPars
  rows$GroupPars <- NULL
  covariances <- diag(length(names))
  covariances[lower.tri(covariances, diag = TRUE)] <- group[grep("^COV", names(group))]
  covariances[upper.tri(covariances)] <- t(covariances)[upper.tri(covariances)]
  list(
    slopes = lapply(rows, function(p) as.list(setNames(p[seq_along(names)], names))),
    intercepts = lapply(rows, function(p) as.list(p[grep("^(d|ak)", names(p))])),
    means = unname(group[grep("^MEAN", names(group))]), covariances = covariances
  )
}
case <- function(fit, data, model, nodes, correlated = list(), level = NULL, se = FALSE) {
  coefficients <- coef(fit, printSE = TRUE, rotate = "none")
  if (is.null(level)) coefficients <- list(all = coefficients)
  groups <- lapply(coefficients, function(one) {
    c(layout(one, names(model), 1), if (se) list(se = layout(one, names(model), 2)))
  })
  list(
    data = data$file, item_types = as.list(data$types), model = lapply(model, items), nodes = nodes,
    correlated = correlated, level = level, loglik = extract.mirt(fit, "logLik"),
    n_parameters = extract.mirt(fit, "nest"), converged = extract.mirt(fit, "converged"),
    cycles = extract.mirt(fit, "iterations"), groups = groups
  )
}
all_pairs <- function(model) combn(names(model), 2, simplify = FALSE)
correlated <- function(name, nodes, se = FALSE) {
  fit <- run(mirt, DATA[[name]], syntax(MODELS[[name]]), nodes, SE = se)
  case(fit, DATA[[name]], MODELS[[name]], nodes, all_pairs(MODELS[[name]]), se = se)
}
in_groups <- function(level, invariance) {
  fit <- run(multipleGroup, DATA$two, syntax(MODELS$two), 41, group = DATA$two$group, invariance = invariance)
  case(fit, DATA$two, MODELS$two, 41, all_pairs(MODELS$two), level)
}
by_bfactor <- function(data) case(run(bfactor, data, rep(1:3, each = 4), 41), data, MODELS$bifactor, 41)

exploratory <- function() {
  fit <- run(mirt, DATA$exploratory, 2, 41)
  unrotated <- unname(extract.mirt(fit, "F"))
  target <- cbind(c(rep(NA, 5), 0, 0, 0, 0, NA), c(0, 0, 0, rep(NA, 7)))
  best <- function(how, kaiser, ...) {
    starts <- c(list(diag(2)), replicate(29, Random.Start(2), simplify = FALSE))
    tried <- lapply(starts, function(start) how(unrotated, Tmat = start, normalize = kaiser, eps = 1e-8, maxit = 5000, ...))
    found <- tried[[which.min(sapply(tried, function(one) tail(one$Table[, 2], 1)))]]
    list(loadings = matrix(found$loadings, ncol = 2), correlations = if (is.null(found$Phi)) diag(2) else unname(found$Phi), kaiser = kaiser)
  }
  # GPArotation has no promax. This is R's own, from a varimax that has been run to convergence.
  oblique <- stats::promax(best(Varimax, TRUE)$loadings)
  rotations <- list(
    varimax = best(Varimax, TRUE), varimax_raw = best(Varimax, FALSE),
    oblimin = best(oblimin, FALSE), oblimin_kaiser = best(oblimin, TRUE),
    geomin = best(geominQ, FALSE, delta = 0.01), geomin_orthogonal = best(geominT, FALSE, delta = 0.01),
    target = best(targetQ, FALSE, Target = target), target_orthogonal = best(targetT, FALSE, Target = target),
    promax = list(loadings = matrix(oblique$loadings, ncol = 2), correlations = solve(crossprod(oblique$rotmat)), kaiser = TRUE)
  )
  c(
    case(fit, DATA$exploratory, MODELS$exploratory, 41),
    list(unrotated = unrotated, communalities = rowSums(unrotated^2), target = target, rotations = rotations)
  )
}

CASES <- list(
  exploratory = exploratory,
  two = function() correlated("two", 41, se = TRUE),
  two_configural = function() in_groups("configural", ""),
  two_scalar = function() in_groups("scalar", c(colnames(DATA$two$answers), "free_means", "free_var")),
  bifactor = function() by_bfactor(DATA$bifactor),
  bifactor_mixed = function() by_bfactor(DATA$mixed),
  three = function() correlated("three", 31),
  two_tier = function() {
    fit <- run(bfactor, DATA$two_tier, c(1, 1, NA, 2, 2, 1, 1, NA, 2, 2), 31, model2 = syntax(MODELS$two_tier[1:2]))
    case(fit, DATA$two_tier, MODELS$two_tier, 31, list(c("g1", "g2")))
  }
)

versions <- c(list(R = as.character(getRversion())), sapply(c("mirt", "GPArotation"), function(name) list(as.character(packageVersion(name)))))
cases <- list()
for (name in names(CASES)) {
  seconds <- system.time(cases[[name]] <- CASES[[name]]())[["user.self"]]
  with(cases[[name]], message(sprintf("%s: %.4f, %d cycles, converged %s, %.0f s", name, loglik, cycles, converged, seconds)))
  jsonlite::write_json(
    list(versions = versions, cases = cases), file.path(folder, "mirt_factors.json"),
    auto_unbox = TRUE, digits = 8, null = "null", na = "null"
  )
}
