# Puts the build tools on the PATH, installing what is missing. Source it from the project's root.
# Tools that it installs itself go into one folder of the user's cache.

photofinish_tools="${XDG_CACHE_HOME:-$HOME/.cache}/photofinish"

# Threads in a browser rely on this release's linker, as crates/worker/build.rs explains.
photofinish_rust=1.95.0

photofinish_has() { command -v "$1" >/dev/null 2>&1; }

# A rust-toolchain.toml would stop every cargo command where rustup cannot fetch the release. This goes on with the one at hand.
photofinish_pin_rust() {
  if [ "$(rustc --version 2>/dev/null | cut -d' ' -f2)" = "$photofinish_rust" ] || ! photofinish_has rustup; then
    return
  fi
  if rustup run "$photofinish_rust" rustc --version >/dev/null 2>&1 ||
    rustup toolchain install "$photofinish_rust" --no-self-update --profile minimal --component clippy,rustfmt; then
    export RUSTUP_TOOLCHAIN=$photofinish_rust
  else
    echo "Rust $photofinish_rust could not be fetched, so the release that is installed is used." >&2
  fi
}

# Rust 1.95 or later, with the WebAssembly target.
photofinish_has_rust() {
  photofinish_has cargo &&
    [ "$(rustc --version 2>/dev/null | cut -d. -f2)" -ge 95 ] 2>/dev/null &&
    [ -d "$(rustc --print target-libdir --target wasm32-unknown-unknown)" ]
}

# A crate's own lockfile is tried first, but it can name versions that have been withdrawn.
photofinish_install() { cargo install --locked "$@" || cargo install "$@"; }

# Takes wasm-bindgen of version $1 from its makers' releases, into the folder $2. Compiling it takes minutes.
photofinish_download_bindgen() {
  case "$(uname -sm)" in
    "Linux x86_64") set -- "$1" "$2" x86_64-unknown-linux-musl ;;
    "Linux aarch64") set -- "$1" "$2" aarch64-unknown-linux-gnu ;;
    "Darwin x86_64") set -- "$1" "$2" x86_64-apple-darwin ;;
    "Darwin arm64") set -- "$1" "$2" aarch64-apple-darwin ;;
    *) return 1 ;;
  esac
  mkdir -p "$2" && curl -fsL --connect-timeout 10 \
    "https://github.com/wasm-bindgen/wasm-bindgen/releases/download/$1/wasm-bindgen-$1-$3.tar.gz" |
    tar -xzf - -C "$2" --strip-components=1 "wasm-bindgen-$1-$3/wasm-bindgen" 2>/dev/null
  "$2/wasm-bindgen" --version >/dev/null 2>&1 || { rm -f "$2/wasm-bindgen" && return 1; }
}

photofinish_set_up() {
  photofinish_pin_rust
  if ! photofinish_has_rust && [ ! -x "$photofinish_tools/toolchain/bin/cargo" ] && photofinish_has rustup; then
    rustup target add wasm32-unknown-unknown || true
  fi
  if ! photofinish_has_rust; then
    if [ ! -x "$photofinish_tools/toolchain/bin/cargo" ] && photofinish_has micromamba; then
      micromamba create -y -q -p "$photofinish_tools/toolchain" -c conda-forge \
        trunk rust=1.96 rust-std-wasm32-unknown-unknown=1.96 || return 1
    fi
    PATH="$photofinish_tools/toolchain/bin:$PATH"
  fi
  if ! photofinish_has_rust; then
    echo "Photofinish needs Rust 1.95 or later with the wasm32-unknown-unknown target." >&2
    echo "Install rustup (https://rustup.rs) or run 'rustup update', then run this again." >&2
    return 1
  fi

  PATH="$PATH:$photofinish_tools/trunk/bin"
  # Compiling Trunk takes over ten minutes on two cores, so a built one comes first.
  if ! photofinish_has trunk && photofinish_has micromamba; then
    micromamba create -y -q -p "$photofinish_tools/trunk" -c conda-forge trunk || true
  fi
  photofinish_has trunk || photofinish_install trunk --version '^0.21.14' --root "$photofinish_tools/trunk" || return 1

  # The program must be the very version of the library in the lockfile.
  photofinish_bindgen=$(grep -A1 '^name = "wasm-bindgen"$' Cargo.lock | sed -n 's/^version = "\(.*\)"/\1/p')
  PATH="$photofinish_tools/wasm-bindgen-$photofinish_bindgen/bin:$PATH"
  if [ "$(wasm-bindgen --version 2>/dev/null | cut -d' ' -f2)" != "$photofinish_bindgen" ]; then
    photofinish_download_bindgen "$photofinish_bindgen" "$photofinish_tools/wasm-bindgen-$photofinish_bindgen/bin" ||
      photofinish_install wasm-bindgen-cli --version "$photofinish_bindgen" --bin wasm-bindgen \
        --root "$photofinish_tools/wasm-bindgen-$photofinish_bindgen" || return 1
  fi

  # A build writes www/generated/ with Node.js.
  PATH="$PATH:$photofinish_tools/node/bin"
  if ! photofinish_has npm && photofinish_has micromamba; then
    micromamba create -y -q -p "$photofinish_tools/node" -c conda-forge 'nodejs>=20.19' || true
  fi
  if ! photofinish_has npm; then
    echo "Photofinish needs Node.js 20.19 or later, with npm. Install it (https://nodejs.org), then run this again." >&2
    return 1
  fi
  [ node_modules/.package-lock.json -nt package-lock.json ] || npm ci || return 1
  export PATH
}

photofinish_set_up
