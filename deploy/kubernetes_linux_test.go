package deploy_test

import (
	"crypto/rand"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/warrenjobs/warren/internal/testbed"
)

// object is what the tests read of a Deployment or a Service.
type object struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     struct {
		Selector map[string]any
		Ports    []struct {
			TargetPort string `yaml:"targetPort"`
		}
		Template struct {
			Metadata struct{ Labels map[string]any }
			Spec     pod
		}
	}
}

type pod struct {
	InitContainers     []containerSpec `yaml:"initContainers"`
	Containers         []containerSpec
	GraceSeconds       int            `yaml:"terminationGracePeriodSeconds"`
	EnableServiceLinks any            `yaml:"enableServiceLinks"`
	SecurityContext    map[string]any `yaml:"securityContext"`
}

type containerSpec struct {
	Image         string
	Command, Args []string
	Env           []struct{ Name, Value string }
	EnvFrom       []struct {
		SecretRef struct{ Name string } `yaml:"secretRef"`
	} `yaml:"envFrom"`
	Ports []struct {
		Name   string
		Number int `yaml:"containerPort"`
	}
	Liveness        probe          `yaml:"livenessProbe"`
	Readiness       probe          `yaml:"readinessProbe"`
	SecurityContext map[string]any `yaml:"securityContext"`
}

type probe struct {
	Get struct{ Path, Port string } `yaml:"httpGet"`
}

// loadManifest returns the objects by kind and name, like Service/warren-dashboard.
func loadManifest(t *testing.T) map[string]object {
	t.Helper()
	objects := map[string]object{}
	for documents := yaml.NewDecoder(strings.NewReader(read(t, "kubernetes.yml"))); ; {
		var o object
		err := documents.Decode(&o)
		if errors.Is(err, io.EOF) {
			return objects
		}
		require.NoError(t, err)
		objects[o.Kind+"/"+o.Metadata.Name] = o
	}
}

func (c containerSpec) port(name string) int {
	for _, port := range c.Ports {
		if port.Name == name {
			return port.Number
		}
	}
	return 0
}

func TestPodsAreRestrictedAndHaveTimeToStop(t *testing.T) {
	t.Parallel()
	objects := loadManifest(t)
	for _, name := range []string{"Deployment/warren-worker", "Deployment/warren-dashboard"} {
		deployment := objects[name].Spec
		assert.Equal(t, deployment.Template.Metadata.Labels, deployment.Selector["matchLabels"])
		pod := deployment.Template.Spec
		assert.GreaterOrEqual(t, time.Duration(pod.GraceSeconds)*time.Second, stopTime)
		assert.Equal(t, false, pod.EnableServiceLinks)
		assert.Subset(t, pod.SecurityContext, map[string]any{"runAsNonRoot": true, "seccompProfile": map[string]any{"type": "RuntimeDefault"}})
		for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
			assert.Empty(t, c.Command, "it would replace the image's init")
			assert.Subset(t, c.SecurityContext,
				map[string]any{"allowPrivilegeEscalation": false, "capabilities": map[string]any{"drop": []any{"ALL"}}})
		}
	}
}

func podsPassTheirProbesAndWork(t *testing.T, images map[string]image) {
	objects := loadManifest(t)
	registry := map[string]image{"warren:1": images["warren"], "warren-python:1": images["python-example"]}
	secrets := map[string]map[string]string{
		"warren": {
			"WARREN_DATABASE_URL": testbed.EmptyDatabase(t), "WARREN_AMQP_URL": testbed.Stack(t).RabbitMQ.AMQPURL(),
			"WARREN_NAMESPACE": rand.Text(),
		},
		"warren-tokens": {"WARREN_ADMIN_TOKEN": adminToken},
	}
	start := func(spec containerSpec) *container {
		env := map[string]string{}
		for _, source := range spec.EnvFrom {
			require.Contains(t, secrets, source.SecretRef.Name)
			maps.Copy(env, secrets[source.SecretRef.Name])
		}
		for _, variable := range spec.Env {
			env[variable.Name] = variable.Value
		}
		return newContainer(t, registry[path.Base(spec.Image)], env).start(spec.Args)
	}
	schedule := func(p pod) *container {
		for _, spec := range p.InitContainers {
			require.NoError(t, start(spec).wait())
		}
		require.Len(t, p.Containers, 1)
		spec := p.Containers[0]
		c := start(spec)
		for _, probe := range []probe{spec.Liveness, spec.Readiness} {
			c.awaitPath(spec.port(probe.Get.Port), probe.Get.Path)
		}
		return c
	}

	served, service := objects["Deployment/warren-dashboard"].Spec.Template, objects["Service/warren-dashboard"].Spec
	worker, dashboard := schedule(objects["Deployment/warren-worker"].Spec.Template.Spec), schedule(served.Spec)
	assert.Equal(t, served.Metadata.Labels, service.Selector)
	require.Len(t, service.Ports, 1)
	assertCountsWords(dashboard, served.Spec.Containers[0].port(service.Ports[0].TargetPort))
	worker.stop()
	dashboard.stop()
}
