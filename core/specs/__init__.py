"""One reader for each SLO format. All end in `core.slo.Slo`."""
