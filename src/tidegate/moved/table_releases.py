"""A part of the table in table.py."""

MOVED = {
    "components.c_loader": "components.publishing.c_loader",
    "components.release": "components.publishing.release",
    "components.release:Request": "components.publishing.release:ReleaseRequest",
    "components.serving": "components.publishing.serving",
    "components.smoke_test": "components.publishing.smoke_test",
    "components.smoke_test:Answer": "moved.releases:Answer",
    "components.smoke_test:check": "moved.releases:check",
    "manifest": "records.manifest",
    "pipeline.digests": "pipeline.workspace.digests",
    "pipeline.digests:closure": "pipeline.workspace.imports:closure",
    "pipeline.history": "pipeline.workspace.history",
    "pipeline.releases": "pipeline.workspace.releases",
    "pipeline.root": "pipeline.workspace.root",
    "pipeline.stores": "pipeline.workspace.stores",
}

ARGUMENTS: dict[str, str] = {}
