"""Drives a workspace's definitions as Dagster's UI and daemon would."""

import dagster as dg

import odpipeline


class Deployment:
    def __init__(self, city, instance=None):
        self.definitions = odpipeline.defs.load(city.root)
        self.instance = instance or dg.DagsterInstance.ephemeral()
        self._cursors = {}

    def materialise(self, *assets, month="2025-05", tags=None, **config):
        return self.definitions.resolve_job_def("month").execute_in_process(
            run_config={"resources": {"odpipeline": {"config": config}}},
            partition_key=month,
            asset_selection=[dg.AssetKey.from_coercible(name) for name in assets] or None,
            instance=self.instance,
            raise_on_error=False,
            tags=tags,
        )

    def launch(self, request):
        return self.materialise(
            *request.asset_selection, month=request.partition_key, tags=request.tags, keep_fresh=True
        )

    def tick(self, sensor):
        cursor = self._cursors.get(sensor)
        context = dg.build_sensor_context(instance=self.instance, definitions=self.definitions, cursor=cursor)
        result = self.definitions.resolve_sensor_def(sensor).evaluate_tick(context)
        self._cursors[sensor] = result.cursor
        for event in result.asset_events:
            self.instance.report_runless_asset_event(event)
        return result

    def index(self):
        return self.definitions.resolve_job_def("index_raw_files").execute_in_process(raise_on_error=False)

    def mark_green(self):
        """Records the first month as run, which is quicker than running it."""
        for key in self.definitions.resolve_all_asset_keys():
            self.instance.report_runless_asset_event(dg.AssetMaterialization(key, partition="2025-05"))

    def colour(self, asset, month="2025-05"):
        months = self.definitions.resolve_assets_def(asset).partitions_def
        status = self.instance.get_status_by_partition(dg.AssetKey(asset), [month], months)[month]
        return status and status.name


def metadata(result, asset):
    return {key: value.value for key, value in result.asset_materializations_for_node(asset)[0].metadata.items()}


def cause(result):
    (failure,) = result.get_step_failure_events()
    return failure.step_failure_data.user_failure_data.description
