// Package proxy is a TCP proxy on loopback that makes the network fail on demand, for tests.
package proxy

import (
	"bytes"
	"context"
	"net"
	"net/url"
	"sync"
)

// Direction is a way that bytes travel, or both.
type Direction int

// The directions.
const (
	ToServer Direction = 1 << iota
	ToClient
	Both = ToServer | ToClient
)

// Proxy forwards connections to one server.
type Proxy struct {
	target   url.URL
	listener net.Listener
	pumps    sync.WaitGroup

	mu       sync.Mutex
	pairs    map[*pair]bool
	refusing bool
	swallow  Direction
	marker   []byte
	lost     chan struct{}
}

// pair is one connection. Once it has lost bytes in a direction it stays silent there, like a real one behind a
// firewall that has forgotten it.
type pair struct {
	client, server net.Conn
	swallow        Direction
	loseReply      chan struct{}
}

// Start listens on a free port for the server that the URL names.
func Start(serverURL string) (*Proxy, error) {
	target, err := url.Parse(serverURL)
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{target: *target, listener: listener, pairs: map[*pair]bool{}}
	p.pumps.Go(p.accept)
	return p, nil
}

// URL is the server's URL, by way of the proxy.
func (p *Proxy) URL() string {
	through := p.target
	through.Host = p.listener.Addr().String()
	return through.String()
}

// Close ends the proxy and its connections.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Refuse()
	p.pumps.Wait()
}

// Cut closes every connection. New ones are accepted as before.
func (p *Proxy) Cut() { p.cut(false) }

// CutSilent closes the connections that have lost bytes.
func (p *Proxy) CutSilent() { p.cut(true) }

func (p *Proxy) cut(onlySilent bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.pairs {
		if c.swallow != 0 || !onlySilent {
			c.close()
			delete(p.pairs, c)
		}
	}
}

// Refuse closes every connection, and new ones too until Heal.
func (p *Proxy) Refuse() {
	p.change(func() { p.refusing = true })
	p.Cut()
}

// Swallow silently drops all that travels in a direction, until Heal.
func (p *Proxy) Swallow(d Direction) { p.change(func() { p.swallow = d }) }

// Heal lets connections work again, except those that have lost bytes.
func (p *Proxy) Heal() { p.change(func() { p.refusing, p.swallow, p.marker = false, 0, nil }) }

// LoseReply lets the next request that contains the marker reach the server, and closes its connection in place of
// the reply. The channel is closed then.
func (p *Proxy) LoseReply(marker string) <-chan struct{} {
	lost := make(chan struct{})
	p.change(func() { p.marker, p.lost = []byte(marker), lost })
	return lost
}

func (p *Proxy) change(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		server, err := new(net.Dialer).DialContext(context.Background(), "tcp", p.target.Host)
		if err != nil {
			_ = client.Close()
			continue
		}
		c := &pair{client: client, server: server}
		p.change(func() {
			if p.pairs[c] = true; p.refusing {
				c.close()
			}
		})
		p.pumps.Go(func() { p.pump(c, ToServer, client, server) })
		p.pumps.Go(func() { p.pump(c, ToClient, server, client) })
	}
}

func (p *Proxy) pump(c *pair, d Direction, from, to net.Conn) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		pass := p.admit(c, d, buffer[:n])
		if err == nil && pass {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			if pass { // a silent network does not even deliver the goodbye
				c.close()
				p.change(func() { delete(p.pairs, c) })
			}
			return
		}
	}
}

// admit decides the fate of some bytes.
func (p *Proxy) admit(c *pair, d Direction, data []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if d == ToServer && p.marker != nil && bytes.Contains(data, p.marker) {
		c.loseReply, p.marker = p.lost, nil
	} else if d == ToClient && c.loseReply != nil {
		close(c.loseReply)
		c.loseReply = nil
		c.close()
	}
	c.swallow |= p.swallow & d
	return c.swallow&d == 0
}

func (c *pair) close() {
	_ = c.client.Close()
	_ = c.server.Close()
}
