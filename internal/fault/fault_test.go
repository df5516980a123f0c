package fault_test

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/kubeclient"
)

func TestTheClientsErrorsHaveKinds(t *testing.T) {
	server := httptest.NewServer(nil)
	server.Close()
	client, err := kubeclient.New(kubeclient.Config{Server: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	expired, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()

	_, unreachable := client.Version(t.Context())
	_, late := client.Version(expired)
	_, unconfigured := kubeclient.New(kubeclient.Config{})
	for _, test := range []struct {
		err  error
		want fault.Kind
	}{
		{unreachable, fault.Unavailable},
		{late, fault.Timeout},
		{unconfigured, fault.Unavailable},
		{apierrors.NewUnauthorized("who?"), fault.Unavailable},
		{fault.Invalid.Wrap(unconfigured), fault.Invalid},
		{errors.New("anything else"), fault.Internal},
	} {
		if got := fault.KindOf(fmt.Errorf("wrapped: %w", test.err)); got != test.want {
			t.Errorf("%v is %s, want %s", test.err, got, test.want)
		}
	}
}
