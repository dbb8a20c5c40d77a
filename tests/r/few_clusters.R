# Writes few_clusters.csv and few_clusters.json. Run it in this folder.
library(clubSandwich)
set.seed(1)
d <- expand.grid(year = 1:6, county = 1:18)
d$state <- c(1, 1, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 5, 6, 7, 8, 9, 9)[d$county]
n <- nrow(d)
d$x <- round(rnorm(n) + d$state / 3, 3)
d$treat <- as.numeric(d$state <= 4 & d$year > 2 + d$state %% 3)
d$g <- sample(c("a", "b", "c"), n, TRUE)
d$w <- sample(1:4, n, TRUE)
d$keep <- as.numeric(runif(n) < 0.8)
d$y <- round(d$x + d$treat + rnorm(9)[d$state] + d$year / 4 + rnorm(n) * (1 + d$treat), 3)
write.csv(d, "few_clusters.csv", row.names = FALSE)

answer <- function(dummies, rows, type) {
  e <- if (rows == "balanced") d else d[d$keep == 1, ]
  if (rows == "repeated") e <- e[rep(seq_len(nrow(e)), e$w), ]
  # Precision weights: the rows are scaled to equal variance.
  root <- if (rows == "weighted") sqrt(e$w) else 1
  X <- model.matrix(as.formula(paste("~ x + treat + g", dummies)), e) * root
  Y <- e$y * root
  fit <- lm(Y ~ 0 + X)
  V <- vcovCR(fit, e$state, type)
  pick <- diag(ncol(X))[2:5, ]
  each <- linear_contrast(fit, V, rbind(pick, pick[1, ] - 2 * pick[2, ]))
  joint <- function(C) unlist(Wald_test(fit, C, V, test = "HTZ")[c("Fstat", "df_denom", "p_val")])
  list(dummies = dummies, rows = rows, type = type, std_error = each$SE, df = each$df,
       conf_low = each$CI_L, g = joint(pick[3:4, ]), all = joint(pick))
}
cases <- list()
for (rows in c("balanced", "unbalanced", "weighted", "repeated")) {
  for (dummies in c("", "+ factor(year)", "+ factor(county)", "+ factor(county) + factor(year)")) {
    # clubSandwich has no CR3 where a cluster has its own dummies.
    for (type in if (grepl("county", dummies)) "CR2" else c("CR2", "CR3")) {
      cases[[length(cases) + 1]] <- answer(dummies, rows, type)
    }
  }
}
writeLines(jsonlite::toJSON(cases, digits = I(13), auto_unbox = TRUE), "few_clusters.json")
