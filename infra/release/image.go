package main

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"postern.dev/postern/infra/artifact"
)

// image writes one tarball for all the Linux platforms.
func (r release) image(platforms []platform, name, authoritiesFile string) error {
	image := artifact.Image{Name: cmp.Or(name, artifact.ImageName(r.version)), Version: r.version}
	if !strings.Contains(path.Base(image.Name), ":") {
		return fmt.Errorf("the name %q needs a tag, as in example.com/postern:1.0", image.Name)
	}
	var err error
	if image.Authorities, err = readAuthorities(authoritiesFile); err != nil {
		return err
	}
	for _, p := range platforms {
		if p.os != "linux" {
			continue
		}
		postern, err := r.binary(p)
		if err != nil {
			return err
		}
		binary, err := withHelm(p, postern)
		if err != nil {
			return err
		}
		if p.arch == host().arch {
			image.Binaries = slices.Insert(image.Binaries, 0, binary)
		} else {
			image.Binaries = append(image.Binaries, binary)
		}
	}
	if len(image.Binaries) == 0 {
		return errors.New("an image needs a platform of Linux")
	}
	tarball, err := image.Tarball()
	if err != nil {
		return err
	}
	return r.write(fmt.Sprintf("postern_%s_image.tar", r.version), tarball)
}

func readAuthorities(named string) ([]byte, error) {
	candidates := []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"}
	if named != "" {
		candidates = []string{named}
	}
	for _, file := range candidates {
		if text, err := os.ReadFile(file); err == nil && x509.NewCertPool().AppendCertsFromPEM(text) {
			return text, nil
		}
	}
	return nil, fmt.Errorf("found no PEM certificates in %s; name a file with -authorities", strings.Join(candidates, " or "))
}
