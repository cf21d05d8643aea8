# Run by speed.py: times one peer on a matrix of doubles, stored column by column.
source("peers.R")

paths <- commandArgs(trailingOnly = TRUE)
request <- jsonlite::read_json(paths[1])
columns <- readBin(request$data, "double", request$rows * request$columns)
data <- matrix(columns, nrow = request$rows)

# A job is a function of no arguments, so that its set-up is not timed.
fitting_job <- function(data) {
  fit <- match.fun(request$peer)
  estimate <- data[, 1]
  se <- data[, 2]
  function() fit(estimate, se)
}

# TOL = NaN makes mirt keep the given item parameters.
scoring_job <- function(responses) {
  a <- unlist(request$items$a)
  b <- unlist(request$items$b)
  colnames(responses) <- paste0("item", seq_along(a))
  values <- mirt::mirt(responses, 1, itemtype = "2PL", pars = "values")
  values$value[values$name == "a1"] <- a
  values$value[values$name == "d"] <- -a * b
  model <- mirt::mirt(responses, 1, itemtype = "2PL", pars = values, TOL = NaN, verbose = FALSE)
  function() mirt::fscores(model, method = "EAP", full.scores.SE = TRUE, verbose = FALSE)
}

make_job <- if (request$peer == "fscores") scoring_job else fitting_job

# Loads the packages, and runs often enough for R to compile the functions.
warm_up <- make_job(head(data, 1000))
for (run in 1:3) warm_up()

job <- make_job(data)
seconds <- c()
while (length(seconds) < request$most_runs && sum(seconds) < request$enough_seconds) {
  gc()
  start <- Sys.time()
  job()
  seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
}
jsonlite::write_json(median(seconds), paths[2], digits = NA, auto_unbox = TRUE)
