// Postern decides what gets into a Kubernetes cluster, and puts short-lived
// environments there. Named bootstrap, the same binary is a Lambda function.
package main

import "postern.dev/postern/app"

func main() {
	app.Main(app.Module{})
}
