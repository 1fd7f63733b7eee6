"""What each sensor's numbered bands measure. To add a sensor, add a row."""

import re
from pathlib import PurePath

# How a sensor's file names start, and the role of each band. Roles are STAC's common band names.
_SENSORS = {
    # Landsat 8 and 9, also as HLS
    r"L[CO]0?[89][_\d]|HLS\.L30": "b1=coastal b2=blue b3=green b4=red b5=nir b6=swir16 b7=swir22",
    # Landsat 4, 5 and 7
    r"L(E0?7|T0?[45])[_\d]": "b1=blue b2=green b3=red b4=nir b5=swir16 b7=swir22",
    # Sentinel-2, also as HLS
    r"S2[A-D]_|T\d\d[A-Z]{3}_\d{8}|HLS\.S30": "b1=coastal b2=blue b3=green b4=red b8=nir b11=swir16 b12=swir22",
}


def sensor_roles(scene_name: str) -> dict[str, str]:
    """From a band such as `b4` to its role. It is empty unless the file's name tells the sensor."""
    bands = next((bands for start, bands in _SENSORS.items() if re.match(start, PurePath(scene_name).name)), "")
    return dict(pair.split("=") for pair in bands.split())
