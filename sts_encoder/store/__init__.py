"""Our own folders, on a disk or an object store: manifests, versions, checksums, locks and commits."""
