"""A small download from each survey, with the files, extensions and columns of the real one."""

import zlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import QTable, Table
from astropy.wcs import WCS

RA, DEC = 52.9, -28.1
NAN = np.nan


@dataclass
class Download:
    """Writes files of noise under `folder`, and notes what a reader should make of them."""

    folder: Path
    pixel_scale: float
    science: dict = field(default_factory=dict)
    zero_points: dict = field(default_factory=dict)
    catalog: Path | None = None
    kept: list = field(default_factory=list)

    def wcs(self):
        wcs = WCS(naxis=2)
        wcs.wcs.ctype, wcs.wcs.crval = ["RA---TAN", "DEC--TAN"], [RA, DEC]
        wcs.wcs.crpix = [self.side / 2] * 2
        wcs.wcs.cdelt = np.array([-1, 1]) * self.pixel_scale / 3600
        return wcs

    @property
    def side(self):
        return round(30 / self.pixel_scale)

    def write(self, name, planes, primary=None):
        """One file, from each plane's header cards. `primary` has those of an empty first HDU."""
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        hdus = [] if primary is None else [fits.PrimaryHDU(header=fits.Header(primary))]
        for cards in planes:
            pixels = rng.normal(size=(self.side, self.side)).astype(np.float32)
            header = self.wcs().to_header()
            header.update(cards)
            kind = fits.CompImageHDU if name.endswith(".fz") else fits.ImageHDU
            hdus.append((kind if hdus else fits.PrimaryHDU)(pixels, header))
        fits.HDUList(hdus).writeto(path := self.path(name))
        return path

    def expect(self, band, path, zero_point):
        """The first image of `path` is the one to cut for `band`."""
        self.science[band], self.zero_points[band] = fits.getdata(path), zero_point

    def objects(self, ra, dec, passing, changes):
        """A row that is `passing`, then one for each of `changes` to it, 0.7″ apart."""
        rows = [passing | change for change in [{}, *changes]]
        steps = (np.arange(len(rows)) - len(rows) / 2) * 0.7 / 3600
        return Table({ra: RA + steps, dec: DEC - steps / 2} | dict(Table(rows).columns))

    def path(self, name):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return path

    def save(self, name, table):
        table.write(path := self.path(name))
        self.catalog = path


def euclid_objects(download):
    """The first three pass."""
    passing = {"vis_det": 1, "mu_max": 19.0, "mumax_minus_mag": -1.0, "spurious_prob": 0.9}
    passing |= {"flux_detection_total": 2.4, "flux_h_templfit": NAN}
    changes = [
        {"flux_detection_total": 1.0, "flux_h_templfit": 3.7},
        {"flux_detection_total": NAN, "flux_h_templfit": 3.7},
        {"flux_detection_total": 2.2, "flux_h_templfit": 3.6},
        {"flux_detection_total": 2.2},
        {"flux_detection_total": NAN, "flux_h_templfit": -99.0},
        {"vis_det": 0},
        *({"mu_max": value} for value in (14.9, NAN, -99.0)),
        *({"mumax_minus_mag": value} for value in (-2.7, NAN, -99.0)),
    ]
    table = download.objects("ra", "dec", passing, changes)
    table["object_id"] = -529_000_000_281_000_000 - np.arange(len(table))
    download.kept = list(map(str, table["object_id"][:3]))
    return table


def euclid_dr1(folder):
    download = Download(folder, 0.1)
    name = "tiles/EUC_MER_{}_TILE102021980-{}_2026{}T183311.123620Z_00.00.fits".format
    for band, zero_point in {"VIS": 24.5, "NIR-H": 30.0}.items():
        cards = {"FILTER": band.replace("-", "_"), "BUNIT": "ADU/s"}
        for kind in ("BGMOD-{}", "MOSAIC-{}-RMS", "MOSAIC-{}-FLAG", "GRID-PSF-{}"):
            download.write(name(kind.format(band), "0C11F2", "0302"), [cards])
        mosaic = [cards | {"MAGZERO": zero_point}]
        download.write(name(f"BGSUB-MOSAIC-{band}", "F00D01", "0102"), mosaic)
        newest = download.write(name(f"BGSUB-MOSAIC-{band}", "3EAE6B", "0301"), mosaic)
        if band == "VIS":
            download.expect(band, newest, zero_point)
    table = euclid_objects(download)
    table.rename_columns(["ra", "dec"], ["right_ascension", "declination"])
    table.rename_columns(table.colnames, [name.upper() for name in table.colnames])
    download.save("EUC_MER_FINAL-CAT_TILE102021980.fits", table)
    return download


def euclid_dr1_hats(folder):
    """Parquet tells NaN from null, and the margin repeats the catalogue's rows."""
    download = euclid_dr1(folder)
    objects = euclid_objects(download)
    objects["tileid"] = 102021980
    objects["ra_from_object_id"], objects["dec_from_object_id"] = objects["ra"], objects["dec"]
    table = pa.table({name: np.asarray(objects[name]) for name in objects.colnames})
    download.path("mer/collection.properties").write_text(
        "obs_collection=mer\nhats_primary_table_url=wide\nall_margins=margin\n"
    )
    for name, kind in {"wide": "object", "margin": "margin"}.items():
        leaf = "dataset/Norder=5/Dir=0/Npix=8976/part0.snappy.parquet"
        pq.write_table(table, download.path(f"mer/{name}/{leaf}"))
        download.path(f"mer/{name}/partition_info.csv").write_text("Norder,Npix\n5,8976\n")
        download.path(f"mer/{name}/hats.properties").write_text(
            f"obs_collection={name}\ndataproduct_type={kind}\nhats_col_ra=ra_from_object_id\n"
            "hats_col_dec=dec_from_object_id\n"
        )
    download.catalog = folder / "mer"
    return download


def euclid_q1_hats(folder):
    """IRSA's names, and its -99 for an object that Gaia does not list."""
    download = euclid_dr1(folder)
    passing = {"gaia_id": -99, "vis_det": 1, "spurious_prob": 0.1, "segmentation_area": 201}
    fluxes = {"flux_vis_1fwhm_aper": 1.0, "flux_detection_total": 3.7}
    floats = fluxes | {"mumax_minus_mag": -1.0, "mu_max": 19.0}
    changes = [{"gaia_id": 5}, {"vis_det": 0}, {"spurious_prob": 0.3}, {"segmentation_area": 200}]
    changes += [{name: missing} for name in floats for missing in (NAN, -99.0)]
    objects = download.objects("ra", "dec", passing | floats, changes)
    columns = {f"mer_{name}": np.asarray(objects[name]) for name in passing | floats}
    columns |= {"object_id": np.arange(len(objects)), "ra": objects["ra"], "dec": objects["dec"]}
    download.catalog, download.kept = download.path("merged.parquet"), ["0"]
    pq.write_table(pa.table(columns), download.catalog)
    return download


def rubin(folder):
    """As Data Preview 2, whose headers have no FILTER."""
    download = Download(folder, 0.2)
    extensions = ("IMAGE", "MASK", "VARIANCE", "MASK_FRACTIONS/REJECTED", "NOISE_REALIZATIONS/0")
    planes = [{"EXTNAME": name, "BUNIT": "nJy"} for name in extensions]
    for band in "gri":
        for kind in ("template_coadd", "deep_coadd"):
            name = f"{kind}/5063/14/{band}/{kind}_5063_14_{band}_lsst_cells_v2_LSSTCam_runs_DRP"
            primary = {"HIERARCH LSST BUTLER DATAID BAND": band}
            path = download.write(f"tiles/{name}.fits", planes, primary)
        download.expect(band, path, 31.4)
    table = download.objects("coord_ra", "coord_dec", {"parentObjectId": 0, "tract": 5063}, [{}])
    table["objectId"] = 611_254_385_447_534_000 + np.arange(2)
    download.save("object.parquet", table)
    download.kept = list(map(str, table["objectId"]))
    return download


def legacy(folder):
    download = Download(folder, 0.262)
    name = "tiles/052/0529m280/legacysurvey-0529m280-{}".format
    wise = Download(folder, 2.75)
    for band in ("g", "r", "i", "z", "W1"):
        for kind in ("blobmodel", "chi2", "depth", "invvar", "model", "nexp", "psfsize", "image"):
            cards = {"FILTER": band, "IMTYPE": kind, "EXTNAME": f"{kind}_{band}".upper()}
            cards |= {"MAGZERO": 22.5, "BUNIT": "nanomaggy"} if kind in ("image", "model") else {}
            writer = wise if band == "W1" else download
            path = writer.write(name(f"{kind}-{band}.fits.fz"), [cards], {})
        if band in "grz":
            download.expect(band, path, 22.5)
    download.write(name("maskbits.fits.fz"), [{"EXTNAME": "MASKBITS"}], {})
    Table({"expnum": [1]}).write(download.path(name("ccds.fits")))
    download.path(name("image.jpg")).touch()
    passing = {"release": 10000, "brickid": 175000, "brick_primary": True, "flux_z": 10.1}
    changes = [{"brickid": 175001}, {"flux_z": 9.9}, {"brick_primary": False}]
    table = download.objects("ra", "dec", passing | {"type": "DEV"}, changes)
    table["objid"] = [0, 0, 1, 2]
    download.save("tractor-0529m280.fits", table)
    download.kept = ["10000_175000_0", "10000_175001_0"]
    return download


def legacy_sweep(folder):
    """A sweep holds only primary objects, and does not say so."""
    download = legacy(folder)
    table = Table.read(download.catalog)[:3]
    table.remove_column("brick_primary")
    table.rename_columns(table.colnames, [name.upper() for name in table.colnames])
    download.save("sweep-050m030-055m025.fits", table)
    return download


def des(folder):
    download = Download(folder, 0.263)
    name = "tiles/DES0331-2749/DES0331-2749_{}.fits.fz".format
    others = [{"EXTNAME": "MSK"}, {"EXTNAME": "WGT"}]
    download.write(name("r4907p01_det"), [{"EXTNAME": "SCI"}, *others], {})
    for band in "grizY":
        science = {"EXTNAME": "SCI", "BAND": band, "MAGZERO": 30.0, "EXPTIME": 900.0}
        planes = [science | {"FILTER": f"{band} DECam SDSS c0001 4720.0 1520.0"}, *others]
        for version in (f"r2624p01_{band}", f"r4907p01_{band}_nobkg", f"r4907p01_{band}"):
            path = download.write(name(version), planes, {})
        download.expect(band, path, 30.0)
    passing = {"MAG_AUTO_G": 22.0, "MAG_AUTO_R": 20.5, "MAG_AUTO_I": 19.8}
    changes = [
        {"MAG_AUTO_I": 20.3},
        {"MAG_AUTO_R": 21.5},
        {"MAG_AUTO_I": 18.1},
        {"MAG_AUTO_G": 99.0},
        dict.fromkeys(passing, 99.0),
    ]
    table = download.objects("RA", "DEC", passing, changes)
    table["COADD_OBJECT_ID"] = 1_390_000_000 + np.arange(len(table))
    download.save("DES0331-2749_dr2_main.fits", table)
    download.kept = ["1390000000"]
    return download


def hsc(folder):
    download = Download(folder, 0.168)
    planes = [{"EXTTYPE": kind} for kind in ("IMAGE", "MASK", "VARIANCE")]
    for band in "gri":
        hsc_band = f"HSC-{band.upper()}"
        name = f"tiles/{hsc_band}/9813/4,5/{{}}-{hsc_band}-9813-4,5{{}}.fits".format
        primary = {"FILTER": band, "FLUXMAG0": 63095734448.0194}
        download.write(name("det_bkgd", ""), planes, {})
        download.write(name("warp", "-1228"), planes, primary)
        download.expect(band, download.write(name("calexp", ""), planes, primary), 27.0)
    changes = [{"isprimary": False}, {"i_kronflux_radius": 0.7}, {"i_kronflux_radius": NAN}]
    table = download.objects("ra", "dec", {"isprimary": True, "i_kronflux_radius": 0.9}, changes)
    table["object_id"] = 43_158_584_354_033_000 + np.arange(len(table))
    download.save("query.fits", table)
    download.kept = ["43158584354033000"]
    return download


def kids(folder):
    download = Download(folder, 0.2)
    for band in "ugir":
        cards = {"FILT_ID": f"OCAM_{band}_SDSS", "ZEROPNT": 0.0}
        for kind in ("msk", "wei", "det_sci", "sci"):
            path = download.write(f"tiles/KiDS_DR4.0_52.9_-28.2_{band}_{kind}.fits", [cards])
    download.expect("r", path, 0.0)
    passing = {"Flag": 3, "IMAFLAGS_ISO": 0, "SG2DPHOT": 0, "MAG_AUTO": 20.9}
    changes = [{"Flag": 4}, {"IMAFLAGS_ISO": 1}, {"SG2DPHOT": 1}]
    changes += [{"MAG_AUTO": value} for value in (21.1, 99.0, -99.0)]
    table = download.objects("RAJ2000", "DECJ2000", passing, changes)
    table["ID"] = [f"KiDSDR4 J033136.00{number}-280600.00" for number in range(len(table))]
    download.save("KiDS_DR4.0_52.9_-28.2_ugriZYJHKs_cat.fits", table)
    download.kept = [table["ID"][0]]
    return download


def hst_planes(inverse_sensitivity):
    science = {"EXTNAME": "SCI", "BUNIT": "ELECTRONS/S", "PHOTZPT": -21.1}
    science |= {"PHOTFLAM": inverse_sensitivity, "PHOTPLAM": 8045.0}
    flux = inverse_sensitivity * units.Unit("erg / (s cm2 AA)")
    zero_point = flux.to_value(units.ABmag, units.spectral_density(8045 * units.AA))
    return [science, {"EXTNAME": "WHT"}, {"EXTNAME": "CTX"}], zero_point


def hst_objects(download):
    table = download.objects("RA", "DEC", {"Flags": 0, "CI": 1.5}, [{}])
    table["ID"] = [1, 2]
    download.save("hst_10886_01_acs_wfc_f814w_j9op01_segment-cat.ecsv", table)
    download.kept = ["1", "2"]
    return download


def hst(folder):
    """The mosaics of one visit."""
    download = Download(folder, 0.05)
    name = "tiles/hst_10886_01_acs_wfc_{}.fits".format
    for band, inverse_sensitivity in {"F606W": 7.8e-20, "F814W": 7.0e-20}.items():
        planes, zero_point = hst_planes(inverse_sensitivity)
        primary = {"FILTER1": "CLEAR1L", "FILTER2": band}
        for product in ("j9op01aa_flc", "j9op01aa_drc", "j9op01_drc"):
            path = download.write(name(f"{band.lower()}_{product}"), planes, primary)
        download.expect(band, path, zero_point)
    download.write(name("total_j9op01_drc"), planes, primary)
    return hst_objects(download)


def hst_pipeline(folder):
    """Names that tell no band."""
    download = Download(folder, 0.05)
    planes, zero_point = hst_planes(7.0e-20)
    for name in ("j9op01aaq_flc", "j9op01aaq_flt", "j9op01010_drz", "j9op01010_drc"):
        path = download.write(f"tiles/{name}.fits", planes, {"FILTER1": "F814W"})
    download.expect("F814W", path, zero_point)
    return hst_objects(download)


def jwst(folder):
    download = Download(folder, 0.063)
    area = (0.063 * units.arcsec) ** 2
    science = {"EXTNAME": "SCI", "BUNIT": "MJy/sr", "PIXAR_SR": area.to_value("sr")}
    planes = [science, *({"EXTNAME": name} for name in ("ERR", "CON", "WHT", "VAR_POISSON"))]
    zero_point = (area * units.MJy / units.sr).to(units.Jy).to_value(units.ABmag)
    for wheel, pupil, band in (("F277W", "CLEAR", "F277W"), ("F444W", "F470N", "F470N")):
        primary = {"FILTER": wheel, "PUPIL": pupil}
        optics = f"clear-{wheel}" if pupil == "CLEAR" else f"{wheel}-{pupil}"
        name = f"tiles/jw01727-o043_t001_nircam_{optics.lower()}_{{}}.fits".format
        download.write(name("segm"), [{"EXTNAME": "SCI"}], primary)
        download.expect(band, download.write(name("i2d"), planes, primary), zero_point)
    download.write("tiles/jw01727043001_02101_00001_nrcalong_i2d.fits", planes, primary)
    places = download.objects("ra", "dec", {"label": 1}, [{"label": 2}])
    centroid = SkyCoord(places["ra"], places["dec"], unit="deg")
    corner = centroid.spherical_offsets_by(2 * units.arcsec, -2 * units.arcsec)
    table = QTable({"label": places["label"], "sky_centroid": centroid, "sky_bbox_ll": corner})
    download.save("jw01727-o043_t001_nircam_clear-f277w_cat.ecsv", table)
    download.kept = [f"J{place.ra.deg:010.6f}{place.dec.deg:+010.6f}" for place in centroid]
    return download
