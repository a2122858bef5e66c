# shellcheck shell=bash
# Provides the four documentation sites that the tests and benchmarks crawl. Needs setup.sh.
# They end up under LONGLINE_TEST_DOCS, laid out as Debian lays them out under /usr/share/doc.

install_sites() {
    if [[ -n ${LONGLINE_TEST_DOCS-} ]]; then
        return 0
    elif have_apt; then
        export LONGLINE_TEST_DOCS=/usr/share/doc
        install_debian_sites
    else
        export LONGLINE_TEST_DOCS=$VENV/share/sites
        download_sites
    fi
}

install_debian_sites() {
    local site missing=()
    for site in postgresql-doc:'postgresql-doc-*/html' python3-doc:python3-doc/html \
        sqlite3-doc:sqlite3 apache2-doc:apache2-doc/manual/en; do
        compgen -G "$LONGLINE_TEST_DOCS/${site#*:}/index.html" >/dev/null || missing+=("${site%:*}")
    done
    ((${#missing[@]})) || return 0
    say "Installing with apt: ${missing[*]}"
    # Slim images tell dpkg to drop /usr/share/doc. The option overrides that for this install.
    local keep_docs=(--no-install-recommends -o 'Dpkg::Options::=--path-include=/usr/share/doc/*')
    local installed=() package
    # A package that is already installed without its files must be unpacked again. Two of the
    # four only point at a package with a version in its name.
    for package in $(dpkg-query --show --showformat '${db:Status-Status}:${Package}\n' \
        "${missing[@]}" 'postgresql-doc-*' 'python3.*-doc' 2>/dev/null); do
        [[ $package != installed:* ]] || installed+=("${package#*:}")
    done
    apt_get install --reinstall "${keep_docs[@]}" "${missing[@]}" ${installed[@]+"${installed[@]}"}
}

# Homebrew does not package all four, so they come from their makers' release archives.
download_sites() {
    download_site postgresql-doc-15/html postgresql-15.8/doc/src/sgml/html \
        https://ftp.postgresql.org/pub/source/v15.8/postgresql-15.8.tar.bz2
    download_site python3-doc/html python-3.11.2-docs-html \
        https://www.python.org/ftp/python/doc/3.11.2/python-3.11.2-docs-html.tar.bz2
    download_site sqlite3 sqlite-doc-3400100 \
        https://www.sqlite.org/2022/sqlite-doc-3400100.zip
    download_site apache2-doc/source httpd-2.4.62/docs/manual \
        https://archive.apache.org/dist/httpd/httpd-2.4.62.tar.bz2
    arrange_apache_manual
    # Debian's other names for the same pages.
    mkdir -p "$LONGLINE_TEST_DOCS"/{python3,postgresql-doc}
    ln -sfn ../python3-doc/html "$LONGLINE_TEST_DOCS/python3/html"
    ln -sfn ../postgresql-doc-15/html "$LONGLINE_TEST_DOCS/postgresql-doc/html"
}

# download_site DESTINATION FOLDER_IN_ARCHIVE URL
download_site() {
    local destination=$LONGLINE_TEST_DOCS/$1 work=$LONGLINE_TEST_DOCS/.partial
    [[ ! -d $destination ]] || return 0
    say "Downloading $3"
    rm -rf "$work"
    mkdir -p "$work" "${destination%/*}"
    curl --fail --silent --show-error --location --output "$work/${3##*/}" "$3" ||
        fail "Set LONGLINE_TEST_DOCS to a copy of Debian's /usr/share/doc to do without this."
    "$VENV/bin/python" -W ignore -c 'import shutil, sys; shutil.unpack_archive(*sys.argv[1:])' \
        "$work/${3##*/}" "$work"
    mv "$work/$2" "$destination"
    rm -rf "$work"
}

# Apache's archive has each translation as PAGE.html.LANGUAGE. Debian has LANGUAGE/PAGE.html.
arrange_apache_manual() (
    cd "$LONGLINE_TEST_DOCS/apache2-doc" || exit
    [[ ! -d manual ]] || exit 0
    rm -rf partial
    mkdir partial
    cp -R source/images source/style partial
    find source -name '*.html.*' | while read -r page; do
        name=${page#source/}
        language=${name#*.html.}
        target=partial/${language%%.*}/${name%%.html.*}.html
        mkdir -p "${target%/*}"
        cp "$page" "$target"
    done
    mv partial manual
)
