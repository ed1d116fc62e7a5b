"""An estimate of how a launch would run on the device, per core and pipe."""
