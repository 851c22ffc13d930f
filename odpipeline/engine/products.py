"""Keeps the products of all published months up to date."""

from collections.abc import Mapping

from odpipeline.engine import delivery
from odpipeline.engine.context import ProductContext
from odpipeline.engine.result import Result
from odpipeline.engine.step import Product
from odpipeline.engine.workspace import Workspace
from odpipeline.warehouse.manifest import Inputs, Manifest, fingerprint
from odpipeline.warehouse.store import MonthStore

type Published = Mapping[MonthStore, Mapping[str, Manifest]]


def refresh_products(workspace: Workspace, published: Published) -> None:
    """A product that cannot be made is removed, since it would describe other months than those on show."""
    store = workspace.product_store
    before = store.manifests()
    made: dict[str, Manifest] = {}
    try:
        for product in workspace.products.values():
            made[product.name] = _up_to_date(workspace, product, published, made)
    finally:
        delivery.deliver(store, before, made, workspace.data)
        unmade = before.keys() - made.keys()
        for path in delivery.copies((before[name] for name in unmade), workspace.data):
            path.unlink(missing_ok=True)
        store.forget(unmade)


def stale_products(workspace: Workspace, published: Published) -> list[str]:
    store = workspace.product_store
    stored = store.manifests()
    return [
        name
        for name, product in workspace.products.items()
        if not _is_current(store, stored.get(name), _sources(workspace, product, published, stored)[0])
        or delivery.undelivered(store, [stored[name]], workspace.data)
    ]


def _is_current(store: MonthStore, manifest: Manifest | None, inputs: Inputs) -> bool:
    return manifest is not None and manifest.inputs == inputs and store.is_whole(manifest)


def _up_to_date(workspace: Workspace, product: Product, published: Published, made: Mapping[str, Manifest]) -> Manifest:
    store = workspace.product_store
    inputs, months = _sources(workspace, product, published, made)
    if (manifest := store.manifest(product.name)) and _is_current(store, manifest, inputs):
        return manifest
    products = {name: Result(store, made[name]) for name in inputs.upstream}
    with ProductContext(workspace, product, months, products) as context:
        product.compute(context)
        manifest = context.finish(inputs, "")
    store.commit(manifest)
    return manifest


def _sources(
    workspace: Workspace, product: Product, published: Published, made: Mapping[str, Manifest]
) -> tuple[Inputs, dict[str, dict[str, Result]]]:
    months = {}
    for store, manifests in published.items():
        allowed = delivery.allowed(workspace, manifests)
        if results := {step: Result(store, allowed[step]) for step in product.reads if step in allowed}:
            months[store.month] = results
    inputs = Inputs(
        code=str(product.revision),
        settings=workspace.settings.values(product.settings),
        upstream={name: made[name].version for name in product.reads if name in made},
        consulted={
            month: fingerprint({step: result.manifest.version for step, result in results.items()})
            for month, results in months.items()
        },
    )
    return inputs, months
