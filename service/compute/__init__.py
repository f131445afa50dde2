"""Runs pure units of work in child processes, here or on a Dask cluster. Never touches the store.

Children are warm and of low priority, and come from a fork server where there is one. A child is killed on cancel,
time-out or memory limit, and exits when its parent dies. Each running job always has one child, and more only while
cores are free, so a short job does not wait for a long one. Folds that do not fit in memory side by side are run in
turn. Results are yielded in the order of the units, and count against the job's memory. Closing their generator kills
what still runs.

Units map their table into memory from a disk cache. A job takes hard links to its files, so the cache can be evicted
or deleted at any moment.
"""
