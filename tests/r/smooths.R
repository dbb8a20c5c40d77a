# Makes smooths.csv and smooths.json: Rscript tests/r/smooths.R, from the top of the checkout.
# Needs mgcv and jsonlite.
library(mgcv)
set.seed(3)
n <- 100
d <- data.frame(z = runif(n), g = sample(c("a", "b", "c"), n, TRUE))
d$x <- d$z + rnorm(n, 0, 0.2)
noise <- rnorm(n) + 0.4 * (d$g == "b")
d <- cbind(d, idle = noise, straight = 2 * d$z + noise, wavy = sin(7 * d$z) + noise)
write.csv(format(d, digits = 5, trim = TRUE), "tests/r/smooths.csv", row.names = FALSE, quote = FALSE)
d <- read.csv("tests/r/smooths.csv")

cases <- list()
for (y in c("idle", "straight", "wavy")) {
  s <- summary(gam(reformulate(c("x", "g", "s(z, k = 8)"), y), data = d, method = "REML"))
  cases[[y]] <- list(x = s$p.table[["x", 1]], error = s$p.table[["x", 2]], g_p = s$pTerms.pv[["g"]],
                     df = s$s.table[[1]], p = s$s.pv)
}
jsonlite::write_json(cases, "tests/r/smooths.json", auto_unbox = TRUE, digits = I(8), pretty = TRUE)
