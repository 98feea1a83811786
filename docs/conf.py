project = "skselect"
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
myst_heading_anchors = 3
numpydoc_show_class_members = False
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": True}


def skip_inherited_plumbing(app, what, name, member, skip, options):
    """scikit-learn documents its own; ours serve the rest of the package."""
    if name in ("prepare", "fit_problem", "adopt", "read_frame", "check_resampling"):
        return True
    is_plumbing = name.startswith("set_") or name in ("get_params", "get_metadata_routing")
    is_plumbing = is_plumbing or getattr(member, "__qualname__", "") == "RegressorMixin.score"
    return True if is_plumbing or name in ("add_note", "with_traceback") else None


def setup(app):
    app.connect("autodoc-skip-member", skip_inherited_plumbing)
