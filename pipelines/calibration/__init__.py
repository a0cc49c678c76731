"""`rholink calibrate`: fitting a device's noise, and holding the fit against its rivals."""
