// three-checks.rego for Pepr. One callback makes all three checks, so that Pepr copies the request only once.
const { a, Capability, PeprModule } = require("pepr");

const checks = new Capability({ name: "checks", description: "What every pod must be", namespaces: [] });

checks
  .When(a.Pod)
  .IsCreated()
  .Validate(request => {
    const { initContainers = [], containers } = request.Raw.spec;
    const problems = request.HasLabel("app") ? [] : ["the label app is missing"];
    for (const container of initContainers.concat(containers)) {
      if (container.securityContext?.privileged) {
        problems.push(`${container.name} is privileged`);
      }
      if (!container.image.startsWith("example.com/")) {
        problems.push(`${container.image} is not from example.com`);
      }
    }
    return problems.length === 0 ? request.Approve() : request.Deny(problems.join("\n"));
  });

const settings = { description: "checks", pepr: { uuid: "checks", onError: "reject", alwaysIgnore: { namespaces: [] } } };
new PeprModule(settings, [checks], { deferStart: true }).start({ host: "127.0.0.1", port: Number(process.env.PORT) });
