package match

import (
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/kube/kinds"
)

func request(operation, apiVersion, kind, namespace, name string, edits ...func(*Attributes)) *Attributes {
	gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
	r := &Attributes{
		Operation: operation, Kind: gvk, Resource: gvk.GroupVersion().WithResource(kinds.Plural(kind)), Namespace: namespace, Name: name,
		Object:          &Object{Kind: gvk, Name: name, Labels: map[string]string{"app": "web"}, Annotations: map[string]string{"note": ""}},
		NamespaceLabels: func() (map[string]string, error) { return map[string]string{"tier": "prod"}, nil },
	}
	for _, edit := range edits {
		edit(r)
	}
	return r
}

func pod(edits ...func(*Attributes)) *Attributes {
	return request(Create, "v1", "Pod", "shop", "web-1", edits...)
}

func parse(t *testing.T, text string) Rules {
	t.Helper()
	var rules Rules
	if err := yaml.Unmarshal([]byte(text), &rules); err != nil {
		t.Fatal(err)
	}
	return rules
}

func TestExplain(t *testing.T) {
	node := request(Create, "v1", "Node", "", "n1")
	namespace := request(Create, "v1", "Namespace", "", "shop")
	unnamed := pod(func(r *Attributes) { r.Name, r.Object.Name, r.Object.GenerateName = "", "", "web-" })
	renamed := pod(func(r *Attributes) { r.Object.Name, r.Object.GenerateName = "other", "web-" })
	deleted := pod(func(r *Attributes) { r.Operation, r.Object, r.OldObject = Delete, nil, r.Object })
	unlabelled := pod(func(r *Attributes) { r.Operation, r.Object, r.OldObject = Update, &Object{Name: "web-1"}, r.Object })
	scale := request(Update, "autoscaling/v1", "Scale", "shop", "web", func(r *Attributes) {
		r.Resource, r.Subresource = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}, "scale"
	})
	sub := func(operation, name string) *Attributes {
		return pod(func(r *Attributes) { r.Operation, r.Subresource = operation, name })
	}

	for name, c := range map[string]struct {
		rule       string
		gatekeeper bool
		request    *Attributes
		want       Miss
	}{
		"a kind in any group":                   {rule: `kinds: [Pod]`, request: pod()},
		"another group":                         {rule: `{groups: [apps], kinds: [Pod]}`, request: pod(), want: "kinds"},
		"another resource":                      {rule: `resources: [services]`, request: pod(), want: "resources"},
		"any rule of a list":                    {rule: `[{kinds: [Job]}, {kinds: [Pod]}]`, request: pod()},
		"the closest rule explains":             {rule: `[{kinds: [Pod], names: [db]}, {kinds: [Job]}]`, request: pod(), want: "names"},
		"a delete is not seen by default":       {rule: `kinds: [Pod]`, request: deleted, want: "operations"},
		"a delete is matched by its old object": {rule: `{operations: [DELETE], labels: {app: web}}`, request: deleted},
		"a delete with no object at all": {
			rule: `{operations: [DELETE], labels: {app: web}}`, request: &Attributes{Operation: Delete}, want: "labels",
		},
		"an update that removes the label":         {rule: `labelSelector: {matchLabels: {app: web}}`, request: unlabelled},
		"ephemeral containers are seen by default": {rule: `kinds: [Pod]`, request: sub(Update, "ephemeralcontainers")},
		"status is not":                        {rule: `kinds: [Pod]`, request: sub(Update, "status"), want: "subresources"},
		"exec implies CONNECT":                 {rule: `{kinds: [Pod], subresources: [exec]}`, request: sub(Connect, "exec")},
		"scale by its parent":                  {rule: `{groups: [apps], kinds: [Deployment], subresources: [scale]}`, request: scale},
		"scale of another parent":              {rule: `{kinds: [StatefulSet], subresources: [scale]}`, request: scale, want: "kinds"},
		"scale by its own kind":                {rule: `kinds: [Scale]`, request: scale},
		"a prefix fits generateName":           {rule: `names: [web-*]`, request: unnamed},
		"an exact name does not":               {rule: `names: [web-]`, request: unnamed, want: "names"},
		"generateName does not outlive a name": {rule: `names: [web-*]`, request: renamed, want: "names"},
		"but it does in Gatekeeper":            {rule: `names: [web-*]`, gatekeeper: true, request: renamed},
		"a regular expression":                 {rule: `nameRegex: ^db-`, request: pod(), want: "nameRegex"},
		"a namespace glob":                     {rule: `namespaces: ["*ho*"]`, request: pod()},
		"an excluded namespace":                {rule: `excludedNamespaces: [sh*]`, request: pod(), want: "excludedNamespaces"},
		"a Namespace is tested by its name":    {rule: `namespaces: [shop]`, request: namespace},
		"a Namespace is cluster-scoped":        {rule: `scope: Namespaced`, request: namespace, want: "scope"},
		"a Node is in no namespace":            {rule: `namespaces: ["*"]`, request: node, want: "namespaces"},
		"but passes a constraint's": {
			rule: `{namespaces: [shop], namespaceSelector: {matchLabels: {a: b}}}`, gatekeeper: true, request: node,
		},
		"a namespace selector": {
			rule: `namespaceSelector: {matchLabels: {tier: dev}}`, request: pod(), want: "namespaceSelector",
		},
		"a Namespace is selected by its own labels":  {rule: `namespaceSelector: {matchLabels: {app: web}}`, request: namespace},
		"a key with any value":                       {rule: `annotations: {note: "*"}`, request: pod()},
		"a missing key":                              {rule: `annotations: {other: "*"}`, request: pod(), want: "annotations"},
		"a deletion timestamp":                       {rule: `deleting: true`, request: pod(), want: "deleting"},
		"an object outside any request has every op": {rule: `operations: [UPDATE]`, request: pod(func(r *Attributes) { r.Operation = "" })},
	} {
		t.Run(name, func(t *testing.T) {
			rules := parse(t, c.rule)
			for i := range rules {
				rules[i].Gatekeeper = c.gatekeeper
				rules[i] = rules[i].WithDefaults()
			}
			matcher, err := Compile(rules...)
			if err != nil {
				t.Fatal(err)
			}
			if miss, err := matcher.Explain(c.request); miss != c.want || err != nil {
				t.Errorf("Explain = %q, %v; want %q", miss, err, c.want)
			}
			if c.want == Matched && !matcher.CoversRoute(c.request) {
				t.Error("the request matches, but an index would not route it")
			}
		})
	}
}

func TestANamespaceIsReadOnlyWhenAllElseMatches(t *testing.T) {
	down := errors.New("down")
	r := pod(func(r *Attributes) { r.NamespaceLabels = func() (map[string]string, error) { return nil, down } })
	for rule, want := range map[string]error{`{namespaceSelector: {}}`: down, `{namespaceSelector: {}, names: [db]}`: nil} {
		matcher, _ := Compile(parse(t, rule)...)
		if matched, err := matcher.Matches(r); matched || !errors.Is(err, want) {
			t.Errorf("%s: got %v, %v; want false, %v", rule, matched, err, want)
		}
	}
}

func TestBadRulesAreRefused(t *testing.T) {
	for rule, want := range map[string]string{
		`{"kind": ["Pod"]}`:                     `match: unknown field "kind"; did you mean "kinds"?`,
		`[{}, {"Kinds": ["Pod"]}]`:              `match: unknown field "[1].Kinds"; did you mean "kinds"?`,
		`{"labelSelector": {"matchLabel": {}}}`: `unknown field "labelSelector.matchLabel"; did you mean "matchLabels"?`,
		`{"kinds": ["Pods"]}`:                   "did you mean Pod?",
		`{"kinds": ["pods"]}`:                   "did you mean Pod?",
		`{"kinds": ["apps/Deployment"]}`:        "a group goes under groups",
		`{"operations": ["create"]}`:            `"create" is not CREATE`,
		`{"scope": "cluster"}`:                  `"cluster" is not Cluster`,
		`{"nameRegex": "("}`:                    "nameRegex: error parsing",
		`{"labelSelector": {"matchExpressions": [{"key": "a", "operator": "Is"}]}}`: "labelSelector:",
	} {
		var rules Rules
		err := json.Unmarshal([]byte(rule), &rules)
		if err == nil {
			_, err = Compile(rules...)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", rule, err, want)
		}
	}
}

func FuzzGlob(f *testing.F) {
	for _, seed := range [][2]string{
		{"", ""}, {"*", ""}, {"a*a", "a"}, {"*a*a", "aa"}, {"a**b", "ab"}, {"*ab*ba", "aba"}, {"kube-*", "kube-system"},
	} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, pattern, value string) {
		oracle, err := regexp.Compile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + `$`)
		if err != nil || strings.ContainsRune(pattern+value, '\uFFFD') {
			t.Skip("regular expressions need UTF-8")
		}
		if got := Glob(pattern, value); got != oracle.MatchString(value) {
			t.Errorf("Glob(%q, %q) = %v", pattern, value, got)
		}
	})
}
