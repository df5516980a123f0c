package load

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/bundle"
	"postern.dev/postern/policies/kubernetes"
	"postern.dev/postern/policies/stored"
)

// gatekeeperNamespace is the only one in which Gatekeeper looks for its Config.
const gatekeeperNamespace = "gatekeeper-system"

// Objects is what became of the cluster's objects. It never changes.
type Objects struct {
	*stored.Snapshot

	// Set is the one that they are part of.
	Set *policies.Set
	// Problems say, by address, why an object is not enforced as it is written.
	Problems map[string][]string

	// serving has, by address, the version of each object that is in the set.
	serving map[string]*stored.Object
	// files is the content of the other sources, and filesRevision its digest.
	files         policies.Content
	filesRevision string
}

// StandIns gives the last good versions that are serving in place of broken objects, by address.
func (o *Objects) StandIns() (versions []*stored.Object) {
	for _, latest := range o.Objects {
		if version := o.serving[latest.Address()]; version != nil && version.Digest != latest.Digest {
			versions = append(versions, version)
		}
	}
	return versions
}

// An objectCompiler compiles objects beside the other sources.
type objectCompiler struct {
	source   *stored.Source
	settings policies.Settings
	files    policies.Content
}

// compileObjects makes one set of bundles and objects. Only a bundle can fail it:
// a broken object is left out, or replaced by the version that was serving before.
func (l *Loader) compileObjects(bundles []*bundle.Bundle, snapshot *stored.Snapshot, settings policies.Settings) (*Objects, error) {
	files, err := bundle.Merge(bundles)
	if err != nil {
		return nil, err
	}
	next := &Objects{Snapshot: snapshot, Problems: map[string][]string{}, files: files, filesRevision: bundle.Revision(bundles)}
	c := objectCompiler{l.options.Cluster, l.options.Settings, files}

	chosen, broken := snapshot.Objects, map[string]error{}
	before := cmp.Or(l.objects.Load(), &Objects{})
	if len(before.Problems) == 0 && !slices.ContainsFunc(chosen, c.isMisplaced) {
		next.Set, _ = compileMerged(c.content(files, chosen), settings, bundles)
	}
	if next.Set == nil {
		chosen = c.choose(snapshot, before, before.filesRevision == next.filesRevision, broken)
		if next.Set, err = compileMerged(c.content(files, chosen), settings, bundles); err != nil {
			return nil, err
		}
	}
	next.describe(chosen, broken)
	return next, nil
}

// describe ties the set and the objects to each other.
func (o *Objects) describe(chosen []*stored.Object, broken map[string]error) {
	o.serving = map[string]*stored.Object{}
	for _, version := range chosen {
		o.serving[version.Address()] = version
	}
	for _, policy := range o.Set.Policies {
		if from := o.serving[policy.File]; from != nil {
			policy.Object = from.Ref()
		}
	}
	for _, notice := range o.Set.Notices.Unenforced() {
		if o.serving[notice.File] != nil {
			o.Problems[notice.File] = append(o.Problems[notice.File], notice.Message)
		}
	}
	for address, err := range broken {
		message := withoutAddress(err, address)
		o.Problems[address] = []string{message}
		if o.serving[address] != nil {
			message += "; its last good version is serving"
		}
		o.Set.Notices = append(o.Set.Notices, policies.Notice{File: address, Message: message, Unenforced: true})
	}
	// The apiserver enforces its own policies whatever Postern makes of them.
	for i, notice := range o.Set.Notices {
		if notice.Unenforced && strings.HasPrefix(notice.File, stored.Address+kubernetes.Validating) {
			o.Set.Notices[i].Unenforced, o.Set.Notices[i].Message = false, "not audited: "+notice.Message
		}
	}
	o.Set.Notices = o.Set.Notices.Sorted()
}

// withoutAddress words an error for the object itself. An object has no lines, but the Rego within it does.
func withoutAddress(err error, address string) string {
	position := regexp.QuoteMeta(address)
	text := regexp.MustCompile(position+`(:0(:\d+)?)?: `).ReplaceAllString(err.Error(), "")
	return regexp.MustCompile(position+`:([1-9]\d*)(:\d+)?: `).ReplaceAllString(text, "line $1: ")
}

// content adds objects to a copy of what files hold.
func (c objectCompiler) content(files policies.Content, objects []*stored.Object) policies.Content {
	var docs []document.Document
	files.Stored, files.Confined = map[string]bool{}, map[string]bool{}
	for _, o := range objects {
		docs = append(docs, o.Document)
		files.Stored[o.Address()], files.Confined[o.Address()] = true, c.source.IsConfined(o)
	}
	sorted := Sort(docs)
	files.Documents, files.Others = slices.Concat(files.Documents, sorted.Documents), slices.Concat(files.Others, sorted.Others)
	return files
}

func (c objectCompiler) isMisplaced(o *stored.Object) bool { return c.checkPlace(o) != nil }

// checkPlace has the rules on names and namespaces that apply only in a cluster.
func (c objectCompiler) checkPlace(o *stored.Object) error {
	switch {
	case o.IsTemplate() && groupOf(o.Document) != o.GetName():
		return errors.New("a ConstraintTemplate's name must be its spec.crd.spec.names.kind in lower case")
	case o.GetKind() == "Config" && !o.IsConstraint() && o.GetNamespace() != gatekeeperNamespace && c.source.IsConfined(o):
		return fmt.Errorf("a Config reaches the whole cluster, so it must be in %s or in one of policy.namespaces", gatekeeperNamespace)
	}
	return nil
}
