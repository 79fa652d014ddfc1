# shellcheck shell=bash disable=SC2034
# Sourced by the other scripts: installs missing packages and builds the project.

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)
build=$(realpath -m "${CHIRPLINE_BUILD:-$root/build}")
readonly root build

# Debian's numpy and pytest belong to this interpreter, whichever python3 comes first on PATH.
readonly python=${CHIRPLINE_PYTHON:-/usr/bin/python3}

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Installs those of the named Debian packages that are missing.
install_packages() {
    if [[ -n ${CHIRPLINE_NO_INSTALL:-} ]]; then
        return
    fi
    if ! command -v dpkg-query >/dev/null || ! command -v apt-get >/dev/null; then
        die "packages are installed only on Debian and Ubuntu. Install this system's" \
            "equivalents of these, then run again with CHIRPLINE_NO_INSTALL=1: $*"
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        if [[ $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) != installed* ]]; then
            missing+=("$package")
        fi
    done
    if ((${#missing[@]} == 0)); then
        return
    fi
    echo "Installing missing packages: ${missing[*]}"
    if (($(id -u) != 0)); then
        if ! command -v sudo >/dev/null || ! sudo true; then
            die "that needs root or sudo. Ask an administrator to run:" \
                "apt-get install ${missing[*]}"
        fi
        as_root=(sudo)
    fi
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive
        apt-get -qq -o DPkg::Lock::Timeout=300)
    # One unreachable source fails the update, though the others may have all that is needed.
    "${apt[@]}" update || echo "Some package lists were not updated; trying those at hand." >&2
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null ||
        die "apt-get could not install: ${missing[*]}"
}

# Installs what the build needs, and any further packages named.
install_build_packages() {
    install_packages build-essential cmake pkg-config libfftw3-dev libyaml-dev libjansson-dev \
        libpng-dev zlib1g-dev libtiff-dev libhdf5-dev libexpat1-dev libcivetweb-dev \
        libopenmpi-dev openmpi-bin libprotobuf-c-dev libopenblas-dev "$@"
}

# The same, with what the tests need. Without OpenBLAS, NumPy's products take 15 times as long.
install_test_packages() {
    install_build_packages libcmocka-dev python3-numpy python3-scipy python3-h5py python3-pil \
        python3-pytest python3-pytest-xdist python3-jsonschema python3-defusedxml python3-pip \
        python3-venv libopenblas0-pthread gdal-bin graphviz chromium python3-onnx \
        libonnx-testdata "$@"
    install_python_package sigmf 1.14.0
    install_python_package onnxruntime 1.30.0
    install_sar_packages
}

# install_python_package NAME VERSION, for one that is not in Debian though what it needs is. All
# build folders share it.
install_python_package() {
    local folder=$root/build/python
    if [[ -z ${CHIRPLINE_NO_INSTALL:-} && ! -d $folder/$1-$2.dist-info ]]; then
        "$python" -m pip install --quiet --disable-pip-version-check --root-user-action=ignore \
            --no-deps --upgrade --target "$folder" "$1==$2"
    fi
}

# sarkit and sarpy need a newer NumPy than Debian's, so they get an environment of their own. All
# build folders share it.
install_sar_packages() {
    local folder=$root/build/sar-venv wanted=$root/scripts/sar-requirements.txt
    if [[ -n ${CHIRPLINE_NO_INSTALL:-} ]] || cmp -s "$wanted" "$folder/requirements.txt"; then
        return
    fi
    echo "Installing sarkit and sarpy in $folder"
    "$python" -m venv --clear "$folder"
    "$folder/bin/pip" install --quiet --disable-pip-version-check --requirement "$wanted"
    cp "$wanted" "$folder/requirements.txt"
}

# configure FOLDER [CMAKE_OPTION...]. Options given earlier for that folder are kept.
configure() {
    cmake -S "$root" -B "$1" --log-level=NOTICE -Wno-dev "${@:2}" >/dev/null
}

# compile FOLDER [TARGET...]
compile() {
    local targets=("${@:2}")
    echo "Building in $1"
    cmake --build "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
        --target "${targets[@]:-all}" >"$1/build.log" 2>&1 || {
        cat "$1/build.log" >&2
        die "the build failed"
    }
}
