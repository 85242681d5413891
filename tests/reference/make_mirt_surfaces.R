# mirt's fits of items that are not linear in the factors, to data that this script simulates. From the repository's root:
#
#     Rscript tests/reference/make_mirt_surfaces.R
#
# mirt_surfaces.csv.gz has the binary items c1..c10 (c9 and c10 partially compensatory), p1..p10 (p9 and p10 with the
# product of the two factors) and the graded items q1..q6 (q5 and q6 with the factor's square). mirt_surfaces.json has each
# fit's log-likelihood, its number of parameters and the items' coefficients.

suppressPackageStartupMessages(library(mirt))
set.seed(12)
n <- 2000
a <- rnorm(n)
b <- rnorm(n)
draw <- function(p) as.integer(runif(n) < p)
plain <- function() sapply(1:8, function(j) draw(plogis(1.6 * (if (j <= 4) a else b) + (j %% 4 - 1.5) / 2)))
named <- function(answers, letter) `colnames<-`(answers, paste0(letter, seq_len(ncol(answers))))
hurdles <- named(cbind(plain(), sapply(c(1, 0.6), function(d) draw(plogis(1.5 * a + d) * plogis(1.3 * b + 1.2)))), "c")
product <- named(cbind(plain(), sapply(c(0.6, -0.5), function(k) draw(plogis(a + 0.8 * b + k * a * b)))), "p")
square <- named(sapply(c(0, 0, 0, 0, 0.4, -0.3), function(k) findInterval(1.5 * a + k * a^2 + rlogis(n), c(-1.5, 0, 1.5))), "q")
write.csv(cbind(hurdles, product, square), gzfile("tests/reference/mirt_surfaces.csv.gz"), row.names = FALSE, quote = FALSE)

run <- function(answers, model, types) {
  fit <- mirt(answers, model, itemtype = types, quadpts = 31, TOL = 1e-6, verbose = FALSE, technical = list(NCYCLES = 3000))
  items <- coef(fit, simplify = TRUE)$items
  list(
    loglik = extract.mirt(fit, "logLik"), n_parameters = extract.mirt(fit, "nest"),
    items = apply(items, 1, function(row) as.list(row[!is.na(row)]))
  )
}
two <- "A = 1-4, 9, 10\nB = 5-10"
result <- list(
  versions = list(mirt = as.character(packageVersion("mirt"))),
  hurdles = run(hurdles, two, rep(c("2PL", "PC2PL"), c(8, 2))),
  product = run(product, paste0(two, "\n(A*B) = 9, 10"), "2PL"),
  square = run(square, "A = 1-6\n(A*A) = 5, 6", "graded")
)
jsonlite::write_json(result, "tests/reference/mirt_surfaces.json", auto_unbox = TRUE, digits = 6)
