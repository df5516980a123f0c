package plan_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/plan"
)

func TestHooksAndWavesOrderThePlan(t *testing.T) {
	const chart = `
@Deployment web
@Job seed, annotations: {helm.sh/hook: post-install}
@Job migrate, annotations: {helm.sh/hook: "post-install,pre-upgrade"}
@Job twice, annotations: {helm.sh/hook: "pre-upgrade, post-upgrade", helm.sh/hook-weight: "1"}
@Secret early, annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: "-1"}
@Pod test, annotations: {helm.sh/hook: test}`
	for name, test := range map[string]struct {
		objects        string
		upgrade        bool
		want, warnings []string
	}{
		"Helm's install": {
			chart, false,
			[]string{"Secret/early", "Deployment/web < ~Secret/early", "Job/migrate < ~Deployment/web", "Job/seed < Job/migrate"},
			[]string{"Pod/test: dropped: it is a Helm test hook"},
		},
		"Helm's upgrade": {
			chart, true,
			[]string{"Job/migrate", "Job/twice@pre-upgrade < Job/migrate", "Deployment/web < Job/twice@pre-upgrade",
				"Job/twice@post-upgrade < ~Deployment/web"},
			[]string{"Pod/test: dropped: it is a Helm test hook"},
		},
		"Argo CD's": {`
@Deployment web
@StatefulSet db, annotations: {argocd.argoproj.io/sync-wave: "-1"}
@Job smoke, annotations: {argocd.argoproj.io/hook: PostSync, argocd.argoproj.io/sync-wave: "-9"}
@Job migrate, annotations: {argocd.argoproj.io/hook: PreSync, helm.sh/hook: post-install}
@Job wipe, annotations: {argocd.argoproj.io/hook: PostDelete}
@Job alert, annotations: {argocd.argoproj.io/hook: SyncFail}`, false,
			[]string{"Job/migrate", "StatefulSet/db < Job/migrate", "Deployment/web < StatefulSet/db", "Job/smoke < Deployment/web"},
			[]string{"Job/wipe: dropped: it is an Argo CD PostDelete hook", "Job/alert: dropped: it is an Argo CD SyncFail hook"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			planned := mustPlan(t, test.objects, plan.Options{Upgrades: func(string) bool { return test.upgrade }})
			if diff := cmp.Diff(test.want, listDependencies(planned.Objects)); diff != "" {
				t.Error(diff)
			}
			if diff := cmp.Diff(test.warnings, warningsOf(planned)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func warningsOf(planned *plan.Plan) (lines []string) {
	for _, warning := range planned.Warnings {
		lines = append(lines, warning.String())
	}
	return lines
}

func TestABadRunAnnotationIsRefused(t *testing.T) {
	for objects, want := range map[string]string{
		"@Job a, annotations: {postern.dev/run: always}":      `"always" is not once or every-push`,
		"@Deployment a, annotations: {postern.dev/run: once}": "only a Job or a Pod runs",
	} {
		if _, err := tryPlan(t, objects, plan.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", objects, err)
		}
	}
}

func TestGenerateNameGivesEachObjectALastingName(t *testing.T) {
	const objects = "@Job '', generateName: migrate-\n@Job null, generateName: migrate-"
	first, second := listDependencies(mustPlan(t, objects, plan.Options{}).Objects), mustPlan(t, objects, plan.Options{})
	if len(first) != 2 || !strings.HasPrefix(first[0], "Job/migrate-") || !cmp.Equal(first, listDependencies(second.Objects)) {
		t.Errorf("got %v, and then %v", first, listDependencies(second.Objects))
	}
}

func TestAnUpgradeCountsOnWhatTheInstallHooksLeft(t *testing.T) {
	planned := mustPlan(t, `
@Service db, namespace: shop, annotations: {helm.sh/hook: pre-install}
@Role reader, annotations: {helm.sh/hook: pre-install}
@RoleBinding reader
roleRef: {kind: Role, name: reader}
@ConfigMap settings
data: {db: db.shop.svc}`, plan.Options{Upgrades: func(string) bool { return true }})
	want := []string{"Role/reader", "RoleBinding/reader < ~Role/reader", "ConfigMap/settings < ~Role/reader"}
	if diff := cmp.Diff(want, listDependencies(planned.Objects)); diff != "" {
		t.Error(diff)
	}
	if got := field(t, planned, "ConfigMap/settings data.db"); got != `"db.pr-7.svc"` {
		t.Errorf("the address is %s", got)
	}
}
