#!/bin/bash
# Writes tests/data/foam.zip: a tiny solved OpenFOAM case, with its EnSight and VTK exports. Needs OpenFOAM on PATH.
# The flow goes around a cube in the middle of a tunnel; the solver's own Cd is in forces.dat.
set -euo pipefail
target=$(cd "$(dirname "$0")/.." && pwd)/tests/data/foam.zip
work=$(mktemp -d) && mkdir -p "$work"/case/{0,constant,system} && cd "$work/case"
put() { printf 'FoamFile {version 2.0; format ascii; class %s; object %s;}\n%s\n' "${3:-dictionary}" "${1##*/}" "$2" >"$1"; }

put system/blockMeshDict 'vertices ((-3 -2 -2) (5 -2 -2) (5 2 -2) (-3 2 -2) (-3 -2 2) (5 -2 2) (5 2 2) (-3 2 2));
blocks (hex (0 1 2 3 4 5 6 7) (16 8 8) simpleGrading (1 1 1));
boundary (inlet {type patch; faces ((0 4 7 3));} outlet {type patch; faces ((1 2 6 5));}
  tunnel {type patch; faces ((0 3 2 1) (0 1 5 4) (3 7 6 2) (4 5 6 7));} body {type wall; faces ();});'
put system/topoSetDict 'actions ({name fluid; type cellSet; action new; source boxToCell; box (-0.5 -0.5 -0.5) (0.5 0.5 0.5);}
  {name fluid; type cellSet; action invert;});'
put system/fvSchemes 'ddtSchemes {default steadyState;} gradSchemes {default Gauss linear;}
divSchemes {default Gauss linear; div(phi,U) bounded Gauss upwind;} laplacianSchemes {default Gauss linear corrected;}
interpolationSchemes {default linear;} snGradSchemes {default corrected;}'
put system/fvSolution 'solvers {p {solver PCG; preconditioner DIC; tolerance 1e-8; relTol 0.01;}
  U {solver smoothSolver; smoother GaussSeidel; tolerance 1e-8; relTol 0.1;}}
SIMPLE {consistent yes;} relaxationFactors {equations {U 0.9;}}'
put system/controlDict 'application simpleFoam; startFrom startTime; startTime 0; stopAt endTime; endTime 100; deltaT 1;
writeControl timeStep; writeInterval 50; writeFormat binary; functions {
  shear {type wallShearStress; libs (fieldFunctionObjects); patches (body); writeControl writeTime;}
  forces {type forceCoeffs; libs (forces); patches (body); rho rhoInf; rhoInf 1; liftDir (0 0 1); dragDir (1 0 0);
    CofR (0 0 0); magUInf 10; lRef 1; Aref 1; writeFields no;}}'
put constant/transportProperties 'transportModel Newtonian; nu 0.1;'
put constant/turbulenceProperties 'simulationType laminar;'

blockMesh >/dev/null && topoSet >/dev/null && subsetMesh fluid -patch body -overwrite >/dev/null
mkdir -p 0 && rm -rf constant/polyMesh/sets
put 0/U 'dimensions [0 1 -1 0 0 0 0]; internalField uniform (10 0 0); boundaryField {
  inlet {type fixedValue; value $internalField;} outlet {type zeroGradient;} tunnel {type slip;} body {type noSlip;}}' volVectorField
put 0/p 'dimensions [0 2 -2 0 0 0 0]; internalField uniform 0; boundaryField {
  ".*" {type zeroGradient;} outlet {type fixedValue; value $internalField;}}' volScalarField
simpleFoam >/dev/null && foamToEnsight -noZero >/dev/null && foamToVTK -latestTime >/dev/null

(grep '^# Time' postProcessing/forces/0/coefficient.dat && tail -1 postProcessing/forces/0/coefficient.dat) >../forces.dat
mv EnSight VTK .. && rm -rf postProcessing ./*/phi ./*/uniform
cd .. && rm -f "$target" && python3 -m zipfile -c "$target" case EnSight VTK forces.dat
