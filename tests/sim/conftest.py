import pytest


@pytest.fixture(scope="session")
def cosmos(real_data):
    return str(real_data / "cosmos" / "real_galaxy_images_extension.fits")
