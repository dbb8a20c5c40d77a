# Makes spellings.json: R's coefficients for its everyday spellings, on formulas.csv, and the labels of cut.
# Run from this folder: Rscript spellings.R
invisible(Sys.setlocale("LC_COLLATE", "C"))
d <- read.csv("formulas.csv", stringsAsFactors = TRUE)
formulas <- c(
  "y ~ a/x", "y ~ a/b/x", "y ~ (a + b)/x", "y ~ a/(x + z)", "y ~ x/z", "y ~ a + b %in% a", "y ~ x %in% (a + b)",
  "y ~ I(k %in% c(2, 30)) + I(a %in% c('a', 'C')) + I(!k %% 4 %in% 0:1 & x > 3)", "y ~ I(z %% 0.1) + I(-x %% -2 * 3)",
  "y ~ sin(2*pi*x/12) + poly(z, 2, raw=T)", "y ~ log(x, 2) + log(w, base=3) + log(k, exp(1)) + asinh(z)",
  "y ~ ifelse(x > 5, x, 0) + pmin(x, 5, k) + pmax(z, -0.5) + ifelse(z > 0, log(z), F)", "asinh(y) ~ as.factor(k)",
  "log(y, 3) ~ relevel(a, ref='b')/x", "y ~ 0 + relevel(factor(k), '30')", "y ~ relevel(factor(k), 2)",
  "y ~ cut(x, c(-Inf, 3.12, 7, Inf))", "y ~ cut(x, c(0, 5, Inf))", "y ~ cut(x, 4)", "y ~ cut(k, c(2, 10, 30), include.lowest=T)",
  "y ~ cut(k, c(2, 10, 30), right=F, include.lowest=TRUE)", "y ~ cut(x * 1000, seq(0, 10000, by=2500))",
  "y ~ cut(x, 3, right=FALSE) * b + cut(z, 2):w", "y ~ relevel(cut(x, c(0, 4, 7, 10), c('lo', 'mid', 'hi')), 'mid')"
)
entries <- sapply(formulas, function(f) {
  m <- suppressWarnings(lm(as.formula(f), d))
  levels <- if (grepl("^y ~ cut[^:]*$", f)) paste0('"', m$xlevels[[1]][-1], '"', collapse = ", ") else ""
  estimates <- paste(ifelse(is.na(coef(m)), "null", sprintf("%.17g", coef(m))), collapse = ", ")
  sprintf(' "%s": {"estimates": [%s], "levels": [%s]}', f, estimates, levels)
})
writeLines(c("{", paste(entries, collapse = ",\n"), "}"), "spellings.json")
