import pytest

from sklearn_rbf._compute import memory

VERSION_2 = {
    "cgroup": "0::/jobs/ours",
    "jobs/ours/memory.max": "max",
    "jobs/memory.max": 600_000_000,
    "jobs/memory.current": 500_000_000,
    "jobs/memory.stat": "anon 400000000\nactive_file 40000000\ninactive_file 60000000",
}
VERSION_1 = {
    "cgroup": "5:cpu,cpuacct:/docker/hidden\n4:memory:/docker/hidden\n0::/",
    "memory/memory.limit_in_bytes": 600_000_000,
    "memory/memory.usage_in_bytes": 500_000_000,
    "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 100000000",
}


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2], ids=["1", "2"])
def test_a_containers_limit_counts_and_its_cached_files_do_not(files, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    memory.require_memory(2.1e8, "The job", "Shrink it.")
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    memory.require_memory(1.9e8, "The job", "Shrink it.")
    with pytest.raises(ValueError, match=r"0\.2 GB is free\. Shrink it"):
        memory.require_memory(2.1e8, "The job", "Shrink it.")
