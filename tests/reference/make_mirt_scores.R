# Stores mirt's person scores, information, MDISC, MDIFF and M2 for models with several factors in mirt_scores.json, on
# the complete rows of data that make_mirt_factors.R simulates. From the repository's root:
#
#     Rscript tests/reference/make_mirt_scores.R
#
# Each case has `data`, `item_type`, `model` (factor -> items), `level` (scalar, or null for one group) and `loglik`;
#   m2            M2(type = "C2"): chi2, df, rmsea, cfi, tli, and srmr by group
#   scores        by method, `score` and `se` (rows by factors) of the first 20 rows of the last group
#   reliability   the empirical reliability of that group's EAP scores
# and in one group `mdisc`, `mdiff`, and at the points `trait` the `expected` sum score and the test's `information`
# along each factor.

suppressPackageStartupMessages(library(mirt))
folder <- "tests/reference"

case <- function(name, type, model, nodes, level = NULL) {
  file <- sprintf("mirt_factors_%s.csv.gz", name)
  data <- na.omit(read.csv(file.path(folder, file)))
  answers <- data[grep("^i", names(data))]
  lines <- paste(names(model), "=", sapply(model, paste, collapse = ","))
  syntax <- mirt.model(paste(c(lines, paste("COV =", paste(names(model), collapse = "*"))), collapse = "\n"))
  run <- function(how, ...) {
    how(answers, syntax, itemtype = c(graded_logit = "graded", `2pl` = "2PL")[[type]], quadpts = nodes, TOL = 1e-6,
        verbose = FALSE, technical = list(NCYCLES = 5000), ...)
  }
  equal <- c(names(answers), "free_means", "free_var")
  fit <- if (is.null(level)) run(mirt) else run(multipleGroup, group = data$group, invariance = equal)
  own <- if (is.null(level)) rep(TRUE, nrow(data)) else data$group == "g2"
  score <- function(method) fscores(fit, method = method, full.scores.SE = TRUE, quadpts = nodes, verbose = FALSE)[own, ]
  tables <- sapply(c("EAP", "MAP", "ML", "WLE"), score, simplify = FALSE)
  count <- length(model)
  m2 <- M2(fit, type = "C2", quadpts = nodes)
  stored <- list(
    data = file, item_type = type, model = lapply(model, function(j) paste0("i", j)), level = level,
    loglik = extract.mirt(fit, "logLik"), reliability = unname(empirical_rxx(tables$EAP)),
    m2 = list(chi2 = m2$M2, df = m2$df, rmsea = m2$RMSEA, cfi = m2$CFI, tli = m2$TLI,
              srmr = I(unname(unlist(m2[grep("SRMSR", names(m2))])))),
    scores = lapply(tables, function(table) list(score = table[1:20, 1:count], se = table[1:20, count + 1:count]))
  )
  if (!is.null(level)) {
    return(stored)
  }
  trait <- matrix(c(-1, 0.5, 2, 0, 1.5, -0.5, 1, -2, 0), 3)[, 1:count]
  along <- function(f) testinfo(fit, trait, degrees = 90 * (1:count != f))
  c(stored, list(mdisc = unname(MDISC(fit)), mdiff = unname(MDIFF(fit)), trait = trait,
                 expected = expected.test(fit, trait), information = sapply(1:count, along)))
}

cases <- list(
  crossed = case("exploratory", "graded_logit", list(f1 = c(1:5, 8, 10), f2 = 4:10), 41),
  scalar = case("two", "graded_logit", list(f1 = 1:5, f2 = 6:10), 41, "scalar"),
  three = case("three", "2pl", list(f1 = 1:3, f2 = 4:6, f3 = 7:9), 21)
)
jsonlite::write_json(
  list(mirt = as.character(packageVersion("mirt")), cases = cases), file.path(folder, "mirt_scores.json"),
  auto_unbox = TRUE, digits = I(7), na = "null", null = "null"
)
