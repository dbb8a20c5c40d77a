"""`noise="auto"`: the spread and the shape of the noise, learned from errors that the fit has not seen."""
