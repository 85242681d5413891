# Stores mirt's fits with fixed, equal and bounded parameters, on the data of make_mirt.R. From the repository's root:
#
#     Rscript tests/reference/make_mirt_constraints.R
#
# mirt_constraints.json has, by case: loglik, n_parameters, and by item the parameters under mirt's names (of the first
# group, with g as a probability). One-group cases also have Oakes's standard errors. For a bounded case they come from
# a second fit that fixes the parameters at the bounds that they reached. No case has priors.

folder <- "tests/reference"

suppressPackageStartupMessages(library(mirt))
binary <- read.csv(file.path(folder, "mirt_binary.csv.gz"))
ordinal <- read.csv(file.path(folder, "mirt_ordinal.csv.gz"))

# `change` edits mirt's table of parameters, and `equal` gives the sets of its rows that are held equal.
case <- function(data, type, change = identity, equal = function(v) NULL, scalar = FALSE, ...) {
  run <- function(...) {
    arguments <- list(data[-1], 1, itemtype = type, verbose = FALSE, TOL = 1e-8, quadpts = 61, ...)
    arguments$technical <- list(NCYCLES = 5000)
    if (!scalar) {
      return(do.call(mirt, arguments))
    }
    do.call(multipleGroup, c(arguments, list(group = data$group)))
  }
  values <- change(run(pars = "values"))
  sets <- lapply(equal(values), which)
  if (scalar) {
    sets <- with(values[values$est, ], unname(split(parnum, paste(item, name))))
    values$est[values$group == "g2" & values$item == "GROUP"] <- TRUE
  }
  for (set in sets) values$value[set] <- mean(values$value[set])
  sets <- if (length(sets)) sets
  fit <- run(pars = values, constrain = sets, ...)
  stopifnot(extract.mirt(fit, "converged"))
  by_item <- function(tables, row) lapply(tables[names(data)[-1]], function(t) as.list(setNames(t[row, ], colnames(t))))
  stored <- list(
    loglik = extract.mirt(fit, "logLik"), n_parameters = extract.mirt(fit, "nest"),
    parameters = by_item(if (scalar) coef(fit)[[1]] else coef(fit), 1)
  )
  if (!scalar) {
    values$value <- mod2values(fit)$value
    values$est <- values$est & pmin(values$value - values$lbound, values$ubound - values$value) > 1e-6
    again <- run(pars = values, constrain = sets, SE = TRUE, SE.type = "Oakes")
    stored$se <- by_item(coef(again, printSE = TRUE), "SE")
  }
  stored
}

at <- function(v, name, items = unique(v$item)) v$name == name & v$item %in% items
fix <- function(v, rows, value) {
  v[rows, c("value", "est")] <- list(value, FALSE)
  v
}
bound <- function(v, rows, low, high) {
  v[rows, c("lbound", "ubound", "value")] <- list(low, high, (low + high) / 2)
  v
}

cases <- list(
  fixed_g = case(binary, "3PL", function(v) fix(v, at(v, "g"), 0.15)),
  fixed_g_scalar = case(binary, "3PL", function(v) fix(v, at(v, "g"), 0.15), scalar = TRUE),
  common_g = case(binary, "3PL", equal = function(v) list(at(v, "g"))),
  equal_and_fixed = case(
    ordinal, "graded", function(v) fix(fix(v, at(v, "d2", "i5"), -0.5), at(v, "a1", "i1"), 1.25),
    function(v) list(at(v, "a1", c("i2", "i4")), at(v, "d1", c("i2", "i3")))
  ),
  bounded_slopes = case(binary, "2PL", function(v) bound(v, at(v, "a1"), 0.9, 1.2), optimizer = "nlminb"),
  bounded_threshold = case(ordinal, "graded", function(v) bound(v, at(v, "d3", "i1"), -2.5, -1.5), optimizer = "nlminb")
)
jsonlite::write_json(
  list(versions = list(R = R.version.string, mirt = as.character(packageVersion("mirt"))), cases = cases),
  file.path(folder, "mirt_constraints.json"),
  auto_unbox = TRUE, digits = I(8), na = "null"
)
