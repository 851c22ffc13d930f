"""Reads zones from a GIS file."""

import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import shapely

from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.progress import log
from odpipeline.mobility.zones import Zones
from odpipeline.settings.movement import Zoning
from odpipeline.sources.sensors import refuse_too_many_sensors
from odpipeline.sources.values import as_ids, is_kept

_USUAL_FIELDS = {"zone": ["zone", "zone_id", "id"], "name": ["name"]}


def read_zones(root: Path, zoning: Zoning) -> Zones:
    """Shapes with the same id are one zone. Invalid polygons are mended."""
    fields, shapes, crs = _features(root, zoning)
    chosen = np.ones(len(shapes), dtype=bool)
    for name, values in zoning.keep.items():
        chosen &= is_kept(_field(fields, name, zoning), values).to_numpy()
    ids = _mapped(fields, "zone", zoning)
    if ids is None:
        if fields.width != 1:
            raise PipelineError(
                f'{zoning.path}: say which field holds the zone\'s id, as in columns = {{ zone = "theirs" }}. '
                f"Its fields are: {', '.join(fields.columns) or 'none'}."
            )
        ids = as_ids(fields.to_series())
    if (nameless := ids.is_null() & pl.Series(chosen)).any():
        raise PipelineError(f"{zoning.path}: shape {nameless.arg_true()[0] + 1} has no {ids.name}.")
    shapes = shapely.make_valid(shapely.force_2d(shapes), method="structure", keep_collapsed=False)
    usable = chosen & (shapely.area(shapes) > 0)
    if not usable.any():
        raise PipelineError(f"{zoning.path}: it has no polygons{' that keep allows' if zoning.keep else ''}.")
    if not usable.all():
        log.info("%s: %d shapes are not kept, and %d have no area.", zoning.path, sum(~chosen), sum(chosen & ~usable))
    names = _mapped(fields, "name", zoning)
    zones = (
        pl.DataFrame({"id": ids, "name": ids if names is None else names.fill_null(ids)})
        .with_row_index("shape")
        .filter(usable)
        .group_by("id")
        .agg(pl.first("name"), "shape")
        .sort("id")
    )
    refuse_too_many_sensors(zones.height, zoning.path)
    whole = np.array([_joined(shapes[own]) for own in zones["shape"].to_list()])
    return Zones(zones["id"], zones["name"], _in_degrees(whole, zoning.crs or crs, zoning))


def companion_files(zoning: Zoning) -> str:
    """A pattern for every file that the zones are read from: a shapefile is several."""
    path = Path(zoning.path)
    if path.suffix.lower() != ".shp":
        return zoning.path
    return str(path.with_suffix("")).replace("[", "[[]") + ".[sSdDpPcC][hHbBrRpP][pPxXfFjJgG]"


def _features(root: Path, zoning: Zoning) -> tuple[pl.DataFrame, np.ndarray, str | None]:
    # Importing GDAL takes a quarter of a second, which a workspace without zones should not pay.
    import pyogrio

    path = root / Path(zoning.path).expanduser()
    if not path.is_file():
        raise PipelineError(f"No file matches {zoning.path!r}. Paths in the settings are relative to {root}.")
    try:
        sources = _archived(path) if path.suffix.lower() == ".zip" else [str(path)]
        layers = {name: source for source in sources for name, geometry in pyogrio.list_layers(source) if geometry}
        if zoning.layer not in layers and (zoning.layer or len(layers) != 1):
            advice = f"set layer to one of {', '.join(layers)}" if layers else "it has no shapes"
            raise PipelineError(f"{zoning.path}: {advice}.")
        layer = zoning.layer or min(layers)
        about, _, geometry, values = pyogrio.raw.read(layers[layer], layer=layer)
    except (
        pyogrio.errors.DataSourceError,
        pyogrio.errors.DataLayerError,
        UnicodeDecodeError,
        zipfile.BadZipFile,
    ) as error:
        raise PipelineError(f"{zoning.path}: it cannot be read as GeoJSON, GeoPackage or shapefile: {error}") from None
    columns = {name: column.tolist() for name, column in zip(about["fields"], values, strict=True)}
    return pl.DataFrame(columns, strict=False), shapely.from_wkb(geometry, on_invalid="fix"), about["crs"]


def _archived(path: Path) -> list[str]:
    """GDAL's names for the GIS files in an archive, in any of its folders."""
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not Path(name).name.startswith(".")]
    return [f"/vsizip/{path}/{name}" for name in names if name.lower().endswith((".shp", ".gpkg", ".geojson"))]


def _field(fields: pl.DataFrame, name: str, zoning: Zoning) -> pl.Series:
    alike = [name] if name in fields else [field for field in fields.columns if field.casefold() == name.casefold()]
    if not alike:
        raise PipelineError(f"{zoning.path}: it has no field {name!r}. Its fields are: {', '.join(fields.columns)}.")
    return fields[alike[0]]


def _mapped(fields: pl.DataFrame, ours: str, zoning: Zoning) -> pl.Series | None:
    present = {field.casefold() for field in fields.columns}
    mapped = [theirs for key, theirs in zoning.columns.items() if key == ours]
    names = mapped or [name for name in _USUAL_FIELDS[ours] if name in present]
    return as_ids(_field(fields, names[0], zoning)) if names else None


def _joined(shapes: np.ndarray) -> shapely.Geometry:
    if len(shapes) == 1 and shapes[0].geom_type != "GeometryCollection":
        return shapes[0]
    parts = shapely.get_parts(shapes)
    return shapely.union_all(parts[shapely.area(parts) > 0])


def _in_degrees(shapes: np.ndarray, crs: str | None, zoning: Zoning) -> np.ndarray:
    if crs and crs != "EPSG:4326":
        import pyproj

        try:
            transformer = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
        except pyproj.exceptions.ProjError as error:
            raise PipelineError(f"{zoning.path}: its projection cannot be turned into degrees: {error}") from None
        shapes = shapely.transform(shapes, transformer.transform, interleaved=False)
    if not (np.abs(shapely.total_bounds(shapes)) <= [180.001, 90, 180.001, 90]).all():
        raise PipelineError(
            f"{zoning.path}: its coordinates are not degrees, and its projection is missing or wrong. "
            'Set crs under [zones], as in crs = "EPSG:27700".'
        )
    return shapes
