# For -c: the load, apart from what the VUs do.
vus: 4
duration: 30s
