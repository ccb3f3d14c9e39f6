from graphlib import TopologicalSorter

import grimp


def test_no_module_of_sessions_imports_itself_by_way_of_others():
    graph = grimp.build_graph("sessions", cache_dir=None)  # imports for typing count too
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # raises on a cycle, and names it
    forward = ["ticks.runner", "agents.agent", "ticks.tick", "toolbox.calls"]
    assert sorted(forward, key=lambda name: -order.index(f"sessions.{name}")) == forward
