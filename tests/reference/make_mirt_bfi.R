# A long MH-RM run of mirt's logistic graded model with bfi's five factors, for each gender. From the repository's root
# (about five minutes):
#
#     Rscript tests/reference/make_mirt_bfi.R
#
# mirt_bfi.json holds, by gender, each item's slope and standardized loading, a / sqrt(1.702^2 + a^2). A factor's sign is
# arbitrary.

suppressPackageStartupMessages(library(mirt))
set.seed(5)
data <- read.csv("data/bfi.csv.gz")
factors <- c("A", "C", "E", "N", "O")
items <- paste0(rep(factors, each = 5), 1:5)
model <- mirt.model(paste(c(
  sprintf("%s = %d-%d", factors, seq(1, 21, 5), seq(5, 25, 5)), paste("COV =", paste(factors, collapse = "*"))
), collapse = "\n"))

run <- function(rows) {
  # Start from each factor's own fit, so that reversed items have their signs from the first cycle.
  values <- mirt(rows, model, "graded", method = "MHRM", pars = "values")
  for (k in 1:5) {
    own <- 5 * (k - 1) + 1:5
    slopes <- coef(mirt(rows[own], 1, "graded", verbose = FALSE), simplify = TRUE)$items[, 1]
    values$value[values$name == paste0("a", k) & values$est] <- slopes
  }
  values$value[grepl("^COV", values$name) & values$est] <- 0
  fit <- mirt(
    rows, model, "graded", method = "MHRM", pars = values, TOL = 1e-4, verbose = FALSE, draws = 100,
    technical = list(BURNIN = 300, SEMCYCLES = 700, NCYCLES = 600)
  )
  slopes <- rowSums(coef(fit, simplify = TRUE)$items[, 1:5])
  list(slopes = as.list(slopes), loadings = as.list(slopes / sqrt(1.702^2 + slopes^2)))
}

result <- list(versions = list(mirt = as.character(packageVersion("mirt"))), genders = lapply(split(data[items], data$gender), run))
jsonlite::write_json(result, "tests/reference/mirt_bfi.json", auto_unbox = TRUE, digits = 5)
