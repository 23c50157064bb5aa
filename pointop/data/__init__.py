"""From files to prepared cases. Only `meshes` needs VTK."""
