# R's design matrices, for test_formula.py: Rscript tests/r/formula.R > tests/r/formula.json
library(splines)

train <- data.frame(
  t = c(0, 0, 0, 0, 0.5, 1, 1.5, 2.25, 3, 4.5, 7, 10),
  x = c(3.1, 0.4, 2.2, 5.9, 1.3, 4.4, 0.9, 7.5, 2.8, 6.1, 3.7, 1.8),
  visit = rep(c(10, 2, 1), 4),
  arm = rep(c("placebo", "drug"), 6),
  site = rep(c("c", "a", "b"), each = 4)
)
new <- data.frame(
  t = c(-1, 0, 0.7, 5, 10, 13),
  x = c(0.2, 9, 3, 4, 5.5, 1),
  visit = c(1, 2, 10, 10, 2, 1),
  arm = c("drug", "placebo", "placebo", "drug", "drug", "placebo"),
  site = c("b", "c", "a", "c", "b", "a")
)
formulas <- c(
  "t * arm", "t + t:arm", "t:arm + x", "0 + t + x", "arm + site - 1", "0 + t:site",
  "0 + factor(visit) + factor(visit):arm", "factor(visit) * site", "arm/t", "site/arm",
  "(t + x + arm)^2", "t * x * site - t:x:site", "t:arm + t:site", "0 + arm:site",
  "relevel(factor(site), ref = 'b')", "factor(visit, levels = c(10, 1, 2))",
  "scale(x) + I(scale(t)^2)", "scale(x, center = 2, scale = 4) + scale(t, center = FALSE)",
  "poly(t, 3)", "poly(t, 2, raw = TRUE) * site", "poly(log(x), 2)",
  "ns(t, 1)", "ns(t, 2) * arm", "ns(t, df = 3)", "ns(t, 4)", "ns(x, 6)",
  "ns(t, knots = c(3, 1))", "ns(t, 3, Boundary.knots = c(0.5, 8))", "ns(t, 2, B = c(0, 14))",
  "bs(t)", "bs(t, df = 5)", "bs(t, knots = c(1, 4), degree = 1)", "bs(x, 4, degree = 2)",
  "log(x, 3) + log2(x) + log10(x) + log1p(x) + exp(-x) + sqrt(x) + abs(t - 2)",
  "pmax(t - 2, 0) + pmin(t, x, 4) + I(-t^2 + 2^-x/3 * t) + I(2^x^0.5)",
  "ifelse(t > 1 & arm == 'drug' | !x <= 4, t, -1) + as.numeric(site %in% c('a', 'c'))"
)

listed <- function(x, between = ", ") paste0("[", paste(x, collapse = between), "]")
values <- function(x) listed(if (is.character(x)) dQuote(x, FALSE) else sprintf("%.12g", x))
object <- function(x) paste0("{\n", paste0('"', names(x), '": ', x, collapse = ",\n"), "\n}")
design <- function(rhs) {
  frame <- model.frame(as.formula(paste("~", rhs)), train)
  # R would learn a scale() inside I() again from the new rows.
  data <- if (grepl("I(scale", rhs, fixed = TRUE)) "train" else "new"
  rows <- model.matrix(terms(frame), get(data), xlev = .getXlevels(terms(frame), frame))
  listed(c(dQuote(data, FALSE), listed(apply(rows, 2, values))))
}
cat(object(c(
  version = dQuote(R.version.string, FALSE),
  train = object(sapply(train, values)),
  new = object(sapply(new, values)),
  columns = object(suppressWarnings(sapply(formulas, design)))
)), "\n", sep = "")
