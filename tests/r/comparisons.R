# Makes comparisons.csv and comparisons.json. Run it in this folder: Rscript comparisons.R
suppressMessages({library(emmeans); library(sandwich); library(lmerTest); library(mvtnorm)})
emm_options(msg.interaction = FALSE, msg.nesting = FALSE, lmer.df = "satterthwaite", cov.keep = character(0))
set.seed(1)
n <- 150
data <- data.frame(
  a = sample(c("p", "q", "r", "s"), n, TRUE, c(4, 3, 2, 2)), b = sample(c("u", "v"), n, TRUE), x = round(runif(n, 1, 9), 2),
  w = round(runif(n, 0.4, 3), 2), firm = sample(15, n, TRUE), school = sample(LETTERS[1:7], n, TRUE), room = sample(c("i", "j", "k"), n, TRUE)
)
data$arm <- ifelse(data$school < "C", "new", ifelse(data$school < "F", "old", "none"))
data$room[data$school == "A" & data$room == "k"] <- "j"
data$y <- round(with(data, (a == "q") * x / 6 - (b == "v") * (a == "r") + (arm == "new") + rnorm(15)[firm] / 2 + rnorm(n) * (0.5 + x / 8)), 3)
data$count <- rpois(n, exp(0.5 + data$y / 4))
data$yes <- as.integer(data$y + rnorm(n) > 0.5)
write.csv(data, "comparisons.csv", row.names = FALSE)

shown <- function(grid, ...) {
  table <- summary(grid, infer = TRUE, ...)
  list(estimate = table[[attr(table, "estName")]], std_error = table$SE, conf_low = table[[attr(table, "clNames")[1]]], p_value = table$p.value)
}
planned <- list(both = c(-1, 0.5, 0.5, 0), last = c(-1, -1, -1, 3) / 3)
cases <- list()
for (kind in c("classical", "weights", "HC3", "cluster", "poisson", "binomial", "random")) {
  fit <- switch(kind,
    poisson = glm(count ~ a * b + a * x, poisson, data, control = list(epsilon = 1e-14)),
    binomial = glm(yes ~ a * b + a * x, binomial, data, control = list(epsilon = 1e-14)),
    random = lmer(y ~ a * b + a * x + (1 | firm), data, control = lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10))),
    classical = lm(y ~ a * b + a * x, data),
    lm(y ~ a * b + a * x, data, weights = w)
  )
  errors <- switch(kind, HC3 = list(vcov. = vcovHC(fit, "HC3")), cluster = list(vcov. = vcovCL(fit, data$firm, type = "HC1"), df = 14), list())
  means <- function(specs, ...) {
    grid <- do.call(emmeans, c(list(fit, specs, ...), errors))
    if (inherits(fit, "glm")) regrid(grid) else grid
  }
  cases[[kind]] <- list(
    planned = shown(contrast(means(~ a | b), planned)),
    holm = shown(contrast(means("a"), "trt.vs.ctrl"), adjust = "holm", level = 0.9),
    bonferroni = shown(pairs(means(~ a | x, at = list(x = c(2, 7)))), adjust = "bonferroni"),
    sidak = shown(contrast(means("a"), planned), adjust = "sidak"),
    cells = shown(pairs(means(~ a * b)), level = 0.99),
    interaction = shown(contrast(means(~ a * b), interaction = "pairwise"), adjust = "holm"),
    dunnett = shown(contrast(means(~ a | b), "trt.vs.ctrl"), adjust = "mvt"),
    dunnett_pairs = shown(pairs(means("a")), adjust = "mvt")
  )
  if (!inherits(fit, "glm")) {
    trends <- do.call(emtrends, c(list(fit, "a", "x"), errors))
    cases[[kind]]$trends <- shown(pairs(trends))
    cases[[kind]]$planned_trends <- shown(contrast(trends, planned), level = 0.8)
  }
}

# emmeans asks mvtnorm for three digits. These are to six, by Miwa's algorithm and by many more points.
correlations <- cov2cor(crossprod(matrix(rnorm(35), 7)))
bounds <- c(0.5, 1.5, 2.5, 4)
largest <- list(
  correlations = correlations, bounds = bounds,
  normal = sapply(bounds, function(t) 1 - pmvnorm(rep(-t, 5), rep(t, 5), corr = correlations, algorithm = Miwa(512))),
  six_df = sapply(bounds, function(t) 1 - pmvt(rep(-t, 5), rep(t, 5), df = 6, corr = correlations, algorithm = GenzBretz(2e7, 1e-6)))
)

from_data <- lm(y ~ arm + school + b + x, data, weights = w)
written <- lm(y ~ school / room + b, data)
deep <- lm(y ~ arm / school / room, data)
nested <- list(
  arm = shown(emmeans(from_data, "arm")), b = shown(emmeans(from_data, "b")), school = shown(emmeans(from_data, "school")),
  arm_pairs = shown(pairs(emmeans(from_data, "arm"))), schools_in_arms = shown(pairs(emmeans(from_data, ~ school | arm))),
  written_school = shown(emmeans(written, "school")), written_room = shown(emmeans(written, "room")), written_b = shown(emmeans(written, "b")),
  deep_arm = shown(emmeans(deep, "arm"))
)
jsonlite::write_json(list(cases = cases, largest = largest, nested = nested), "comparisons.json", auto_unbox = TRUE, digits = I(10), na = "null")
