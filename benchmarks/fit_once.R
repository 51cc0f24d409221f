# One fit by an R package at its defaults, with 4 chains. Writes its population draws, and prints
# its time as JSON. The time includes the separate fits that the package needs first.
arguments <- commandArgs(trailingOnly = TRUE)
tool <- arguments[1]
seed <- as.integer(arguments[2])
cores <- as.integer(arguments[3])
folder <- arguments[4]
hazard <- as.formula(paste("Surv(end, event) ~", arguments[5]))
formulas <- arguments[-(1:5)]
suppressMessages({
  library(tool, character.only = TRUE)
  library(survival)
})
subjects <- read.csv(file.path(folder, "subjects.csv"), stringsAsFactors = TRUE)
visits <- merge(read.csv(file.path(folder, "visits.csv")), subjects)
visits <- visits[order(visits$id, visits$time), ]
binary <- startsWith(formulas, "ascites")

began <- Sys.time()
if (tool == "JMbayes2") {
  mixed <- lapply(seq_along(formulas), function(k) {
    fixed <- as.formula(formulas[k])
    if (binary[k]) {
      mixed_model(fixed, random = ~ time | id, data = visits, family = binomial())
    } else {
      do.call(lme, list(fixed, random = ~ time | id, data = quote(visits)))
    }
  })
  cox <- do.call(coxph, list(hazard, data = quote(subjects)))
  fit <- jm(cox, mixed, time_var = "time", n_chains = 4L, cores = cores, seed = seed)
  seconds <- difftime(Sys.time(), began, units = "secs")
  block <- function(name) as.matrix(fit$mcmc[[name]])
  others <- c("gammas", "D", "sigmas", paste0("betas", seq_along(formulas)))
  association <- block("alphas")
  draws <- do.call(cbind, lapply(others, block))
} else {
  fit <- stan_jm(
    formulaLong = lapply(paste(formulas, "+ (time | id)"), as.formula), dataLong = visits,
    formulaEvent = hazard, dataEvent = subjects, time_var = "time",
    family = lapply(binary, function(is) if (is) binomial() else gaussian()),
    chains = 4, cores = cores, seed = seed, refresh = 0
  )
  seconds <- difftime(Sys.time(), began, units = "secs")
  draws <- as.matrix(fit)
  association <- draws[, startsWith(colnames(draws), "Assoc"), drop = FALSE]
  draws <- draws[, !grepl("^b\\[|^Assoc|b-splines|Event\\|\\(Intercept", colnames(draws))]
}
colnames(association) <- paste0("association", seq_len(ncol(association)))
draws <- cbind(draws[, apply(draws, 2, sd) > 0], association)
write.csv(draws, file.path(folder, "draws.csv"), row.names = FALSE)
cat(sprintf('\n{"fit_s": %f}\n', as.numeric(seconds)))
