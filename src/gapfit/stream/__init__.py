"""Files larger than memory: reading, fitting and answering a part at a time, here or on Dask."""
