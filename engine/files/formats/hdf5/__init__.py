"""HDF5 and Keras files, read by h5py in a process of its own."""
