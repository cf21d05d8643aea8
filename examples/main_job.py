"""From noisy estimates to G and every unit's posterior, on two published tables."""

import gmodel as gm

# Eight experiments on coaching, each with its standard error.
schools = gm.datasets.eight_schools()
fit = gm.fit(schools["estimate"], schools["se"])
print(fit, end="\n\n")
print(schools.join(fit.posterior().to_frame()).round(1).to_string(index=False), end="\n\n")

# Batting averages after 45 at-bats. The rest of the season shows which estimate was better.
players = gm.datasets.baseball()
batting = gm.fit(gm.Binomial(players["hits"], players["at_bats"]))
estimates = {"raw": players["hits"] / players["at_bats"], "posterior": batting.posterior().mean()}
for name, estimate in estimates.items():
    error = ((estimate - players["later_average"]) ** 2).mean() ** 0.5
    print(f"Baseball 1970, root mean squared error of the {name} averages: {error:.3f}")
