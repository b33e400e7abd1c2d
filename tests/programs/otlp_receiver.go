// The OpenTelemetry Collector's receiver at the address given. It prints each request as JSON.
package main

import (
	"context"
	"fmt"
	"os"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/xreceiver"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func show(_ context.Context, profiles pprofile.Profiles) error {
	text, err := (&pprofile.JSONMarshaler{}).MarshalProfiles(profiles)
	fmt.Println(string(text))
	return err
}

func main() {
	factory := otlpreceiver.NewFactory().(xreceiver.Factory)
	config := factory.CreateDefaultConfig()
	given := map[string]any{"protocols::http::endpoint": os.Args[1]}
	check(confmap.NewFromStringMap(given).Unmarshal(config))
	next, err := xconsumer.NewProfiles(show)
	check(err)
	settings := receiver.Settings{ID: component.NewID(factory.Type()),
		TelemetrySettings: componenttest.NewNopTelemetrySettings()}
	server, err := factory.CreateProfiles(context.Background(), settings, config, next)
	check(err)
	check(server.Start(context.Background(), componenttest.NewNopHost()))
	fmt.Println("ready")
	select {}
}
