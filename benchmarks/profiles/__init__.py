"""Read one profile or one HLO dump, from its bytes. This package knows no run and no statistic."""
